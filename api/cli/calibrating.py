"""Read a draft from a file, and print calibration reports."""

import asyncio
from pathlib import Path
from typing import Any

from tracegrade.api.cli.connection import Api
from tracegrade.api.cli.failure import CommandError
from tracegrade.api.cli.output import dollars, printable
from tracegrade.evaluators.rules.wording import counted
from tracegrade.store.yaml_files import YamlError, read_yaml

_SHOWN = 10
_LONGEST_TEXT = 300


def read_draft(api: Api, evaluator: str, path: Path) -> Any:
    """YAML or JSON is a whole evaluator, or a file for `apply` that has it. Any other file is its prompt or source."""
    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        try:
            text = path.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise CommandError(f"{path}: It cannot be read as UTF-8 text: {error}") from None
        saved = api.get("evaluators", evaluator)
        body = "source" if saved["kind"] == "code" else "prompt"
        return {body: text, "params": saved["params"], "needs": saved["needs"]}
    try:
        data = read_yaml(path).data
    except YamlError as error:
        raise CommandError(str(error)) from None
    if isinstance(data, dict) and isinstance(listed := data.get("evaluators"), list):
        data = next((each for each in listed if isinstance(each, dict) and each.get("name") == evaluator), None)
    if not isinstance(data, dict):
        raise CommandError(f"{path}: Give the evaluator's fields, or a list `evaluators:` that has '{evaluator}'.")
    return data


def try_change(api: Api, evaluator: str, body: Any, dry_run: bool) -> Any:
    async def wait_for_it() -> Any:
        async with api.waiting_posts() as post:
            return await post("evaluators", evaluator, "try", body=body)

    return api.post("evaluators", evaluator, "try", body=body, dry_run=True) if dry_run else asyncio.run(wait_for_it())


def print_calibration(calibration: Any) -> None:
    print(f"{calibration['evaluator']}: {counted(calibration['labels'], 'label')}")
    if not calibration["reports"]:
        print("No labelled target has a result yet. Label some from the evaluator's review queue.")
    for report in calibration["reports"]:
        _print_report(report)
        wrong = report["confusion"]["false_pass"] + report["confusion"]["false_fail"]
        _print_cases("Disagreements", report["disagreements"], wrong, "explanation")


def print_trial(trial: Any) -> None:
    print(f"Tried on {_labels(trial['estimate'])}. Nothing was saved. Cost: {dollars(trial['usage']['cost_usd'])}.")
    _print_report(trial["current"])
    _print_report(trial["draft"])
    print(f"\nThe draft fixes {len(trial['fixed'])} and breaks {len(trial['broken'])}.")
    for title in ("fixed", "broken"):
        _print_cases(title.capitalize(), trial[title], len(trial[title]), "draft_explanation")


def print_estimate(estimate: Any) -> None:
    cost = estimate["cost_usd"]
    price = "with no price" if cost is None else f"about {dollars(cost)} (at most {dollars(estimate['max_cost_usd'])})"
    print(f"{_labels(estimate)}: {counted(estimate['calls'], 'judge call')}, {price}. This was a dry run.")


def _labels(estimate: Any) -> str:
    left_out = estimate["labels_left_out"]
    return counted(estimate["labels"], "label") + (f" ({left_out:,} more left out)" if left_out else "")


def _print_report(report: Any) -> None:
    title = "Draft" if report["version"] is None else f"Version {report['version']}"
    params = (f"{name}={value}" for name, value in report["params"].items())
    print("\n" + _line(", ".join(filter(None, [title, report["model"], f"{report['level']} level", *params]))))
    cells = report["confusion"]
    print(f"  {'':14}{'passed':>8}{'failed':>8}")
    print(f"  labelled pass {cells['both_pass']:>8}{cells['false_fail']:>8}")
    print(f"  labelled fail {cells['false_pass']:>8}{cells['both_fail']:>8}")
    print(f"  agreement {_figure(report, 'agreement', '.0%')}, kappa {_figure(report, 'kappa', '.2f')}")
    apart = {"skipped": report["skipped"], "errors": report["errors"], "not evaluated": report["not_evaluated"]}
    if any(apart.values()):
        counts = ", ".join(f"{what} {count:,}" for what, count in apart.items() if count)
        reasons = ", ".join(report["reasons"])
        print(f"  left out: {counts}" + (f" ({printable(reasons)})" if reasons else ""))


def _figure(report: Any, name: str, form: str) -> str:
    if report[name] is None:
        return "undefined"
    low, high = report[f"{name}_interval"]
    return f"{report[name]:{form}} ({low:{form}} to {high:{form}})"


def _print_cases(title: str, cases: list[Any], count: int, explanation: str) -> None:
    if cases:
        print(f"  {title}" + (f", {_SHOWN} of {count:,}:" if count > _SHOWN else ":"))
    for case in cases[:_SHOWN]:
        label = case["label"]
        where = " ".join(filter(None, [label["trace_id"], label["span_id"]]))
        comment = f": {_line(label['comment'])}" if label["comment"] else ""
        print(f"    {where} labelled {'pass' if label['passed'] else 'fail'}{comment}")
        print(f"      the evaluator: {_line(case[explanation])}")


def _line(text: str) -> str:
    return printable(text[:_LONGEST_TEXT]) + ("…" if len(text) > _LONGEST_TEXT else "")
