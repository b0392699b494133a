"""The command that compares two versions of a service, and can gate a canary."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from tracegrade.api.cli.failure import CommandError
from tracegrade.api.cli.options import DEFAULT_SERVER, AsJson, ServerUrl, option
from tracegrade.api.cli.output import Column, print_json, print_list, printable
from tracegrade.evaluators.rules.wording import counted

commands = typer.Typer()

_WRONG_CALL, _CANNOT_TELL = 2, 3
_EXIT_CODES = {"better": 0, "no_clear_change": 0, "worse": 1, "too_little_data": _CANNOT_TELL}
_UNITS = {"llm_calls": "{:z,.1f}", "tokens": "{:z,.0f}", "latency_ms": "{:z,.0f} ms"}
_COLUMNS = (
    Column("SIGNAL", lambda row: row["label"], prose=True),
    Column("BASELINE", lambda row: _amount(row, row["baseline"]["value"])),
    Column("CANDIDATE", lambda row: _amount(row, row["candidate"]["value"])),
    Column("RUNS", lambda row: f"{row['baseline']['runs']:,} / {row['candidate']['runs']:,}", needs_width=110),
    Column("CHANGE (95%)", lambda row: _change(row)),
    Column("VERDICT", lambda row: row["verdict"].replace("_", " ")),
)


@commands.command()
def compare(
    context: typer.Context,
    service: Annotated[str, typer.Argument(metavar="SERVICE", show_default=False)],
    baseline: Annotated[str | None, option("By default, the version before the candidate.", "VERSION")] = None,
    candidate: Annotated[str | None, option("By default, the latest version.", "VERSION")] = None,
    baseline_since: Annotated[str | None, option("Such as 2027-01-31T09:00:00Z.", "TIME")] = None,
    baseline_until: Annotated[str | None, option("By default, --candidate-since.", "TIME")] = None,
    candidate_since: Annotated[str | None, option("Runs that started then or later.", "TIME")] = None,
    candidate_until: Annotated[str | None, option("Runs that started before then.", "TIME")] = None,
    environment: Annotated[str | None, option("By default, where both sides have the most traces.")] = None,
    as_json: AsJson = False,
    server: ServerUrl = DEFAULT_SERVER,
) -> None:
    """Compare two versions or time ranges of a service.

    Exits 0 if the candidate is better or not clearly changed, 1 if it is worse, 2 for a wrong call, and 3 with too
    little data or no server.
    """
    from tracegrade.api.cli.connection import Refused, rest_api

    query = {name: value for name, value in context.params.items() if name not in ("service", "as_json", "server")}
    try:
        with rest_api(server) as api:
            found = api.get("services", service, "compare", **query)
    except CommandError as error:  # only a verdict may end in 1
        is_wrong = isinstance(error, Refused) and error.status < 500
        raise CommandError(*error.args, exit_code=_WRONG_CALL if is_wrong else _CANNOT_TELL) from None
    if as_json:
        print_json(found)
    else:
        _print_comparison(found)
    raise typer.Exit(_EXIT_CODES[found["verdict"]])


def _print_comparison(found: Mapping[str, Any]) -> None:
    if found["baseline"]:
        print(f"Baseline:  {_described(found['baseline'])}\nCandidate: {_described(found['candidate'])}\n")
        print_list(found["signals"], _COLUMNS)
        print()
    for row in found["signals"]:
        if row["verdict"] == "worse":
            before, after = (row[side]["trace_ids"][0] for side in ("baseline", "candidate"))
            print(printable(f"For {row['label']}, see trace {before}, and then {after}."))
    if found["tools_left_out"]:
        print(f"Left out, as the least used: {counted(found['tools_left_out'], 'tool')}.")
    print(printable(found["explanation"]))
    print(f"Verdict: {found['verdict'].replace('_', ' ')}")


def _described(side: Mapping[str, Any]) -> str:
    where = "" if side["environment"] is None else f" in {side['environment']}"
    size = f"{counted(side['runs'], 'run')} in {counted(side['conversations'], 'conversation')}"
    period = f", {side['first_seen'][:16]} to {side['last_seen'][:16]} UTC" if side["runs"] else ""
    return printable(f"{side['version'] or 'any version'}{where}, {'a sample of ' * side['sampled']}{size}{period}")


def _amount(row: Mapping[str, Any], value: float | None) -> str | None:
    return None if value is None else _UNITS.get(row["kind"], "{:z.1%}").format(value)


def _change(row: Mapping[str, Any]) -> str | None:
    if row["difference_interval"] is None:
        return None
    low, high = (_amount(row, end) for end in row["difference_interval"])
    return f"[{low}, {high}]"
