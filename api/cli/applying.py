"""Send a configuration file to the server, and say what came of it."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from tracegrade.api.cli.configuration_file import read_configuration
from tracegrade.api.cli.connection import Api, Refused, rest_api
from tracegrade.api.cli.failure import CommandError
from tracegrade.api.cli.output import dollars, printable
from tracegrade.evaluators.rules.wording import counted
from tracegrade.store.yaml_files import YamlFile

_IN_AN_OBJECT = re.compile(r"(provider|evaluator|monitor|webhook)s\[(\d+)\]\.(.+)")


def apply_file(path: Path, server: str, dry_run: bool) -> Any:
    file = read_configuration(path)
    with rest_api(server) as api:
        return _apply(api, file, file.data, dry_run)


def apply_definitions(api: Api, path: Path) -> None:
    """A file's providers and evaluators, without its monitors and webhooks."""
    file = read_configuration(path)
    _apply(api, file, file.data | {"monitors": [], "webhooks": []}, dry_run=False)


def _apply(api: Api, file: YamlFile, body: Any, dry_run: bool) -> Any:
    try:
        return api.post("apply", body=body, dry_run=dry_run)
    except Refused as refused:
        faults = [_located(file, field, message) for field, message in refused.errors]
        raise CommandError(*(faults or refused.args), "Nothing was changed.") from None


def print_changes(applied: Any) -> None:
    for change in applied["changes"]:
        fields = f" ({', '.join(change['fields'])})" if change["fields"] else ""
        run = ", starts a run" if change["starts_run"] else ""
        print(printable(f"{change['kind']} {change['name']}: {change['action']}{fields}{run}"))
        if estimate := change["estimate"]:
            if estimate["covers"] == "stored_traces":
                print(f"  stored traces: {_workload(estimate)}")
            if estimate["per_day"]:
                print(f"  each day, going by the last 24 hours: {_workload(estimate['per_day'])}")
    actions = Counter(change["action"] for change in applied["changes"])
    totals = ", ".join(f"{actions[action]} {action}" for action in ("created", "updated", "unchanged"))
    print(f"{totals}. This was a dry run: nothing was changed." if applied["dry_run"] else f"{totals}.")


def _located(file: YamlFile, field: str, message: str) -> str:
    subject = field
    if match := _IN_AN_OBJECT.fullmatch(field):
        kind, index, inner = match.groups()
        if isinstance(name := file.data[f"{kind}s"][int(index)].get("name"), str):
            subject = f"{kind} '{name[:128]}': {inner}"
    mend = " Put it in quotes." if field in file.unquoted and "valid string" in message else ""
    return f"{file.place_of(field)}: {subject}: {message}{mend}"


def _workload(work: Any) -> str:
    parts = [counted(work["traces"], "trace"), counted(work["calls"], "judge call")]
    if work["cached_calls"]:
        parts.append(f"{work['cached_calls']:,} more from the cache")
    if work["cost_usd"] is not None:
        parts.append(f"about {dollars(work['cost_usd'])} (at most {dollars(work['max_cost_usd'])})")
    if work["unpriced_calls"]:
        parts.append(f"{work['unpriced_calls']:,} with no price")
    if work["days_of_budget"] > 1:
        parts.append(f"{work['days_of_budget']:,} days of its budget")
    return ", ".join(parts)
