"""Print the suites, or one suite's runs with its trend and the cases that changed."""

import sys
from collections.abc import Sequence

from tracegrade.api.cli.connection import Api
from tracegrade.api.cli.output import Column, print_json, print_list
from tracegrade.suites.reports.report import SuiteRun
from tracegrade.suites.reports.terminal import few_names
from tracegrade.suites.reports.wording import commit_name, log_line, percent

_BARS = "▁▂▃▄▅▆▇█"
_TREND_RUNS = 40
_COLUMNS = (
    Column("RUN", lambda run: run.id),
    Column("STARTED", lambda run: f"{run.started_at:%Y-%m-%d %H:%M}"),
    Column("VERDICT", lambda run: run.verdict + (" (partial)" if run.is_partial else "")),
    Column("RATE", lambda run: None if _rate(run) is None else percent(_rate(run))),
    Column("PASSED", lambda run: run.counts and run.counts.passed),
    Column("FAILED", lambda run: run.counts and run.counts.failed),
    Column("ERRORS", lambda run: run.counts and run.counts.errors),
    Column("UNCHECKED", lambda run: run.counts and run.counts.unchecked, needs_width=120),
    Column("COMMIT", lambda run: run.commit and log_line(commit_name(run.commit)), prose=True),
)
_CHANGES = (
    Column("NEWLY FAILING", lambda run: log_line(", ".join(run.newly_failing))),
    Column("NEWLY PASSING", lambda run: log_line(", ".join(run.newly_passing))),
)


def print_history(api: Api, suite: str | None, limit: int, as_json: bool) -> None:
    items = list(api.items("suites", limit=limit) if suite is None else api.items("suites", suite, "runs", limit=limit))
    if as_json:
        print_json(items)
    elif suite is None:
        print_list(
            [SuiteRun(**item["latest_run"]) for item in items], (Column("SUITE", lambda run: run.suite), *_COLUMNS)
        )
    elif sys.stdout.isatty():
        runs = [SuiteRun(**item) for item in items]
        print_list(runs, _COLUMNS)
        _print_changes(runs)
    else:
        print_list([SuiteRun(**item) for item in items], _COLUMNS + _CHANGES)


def _rate(run: SuiteRun) -> float | None:
    return run.counts.pass_rate if run.counts else None


def _print_changes(runs: Sequence[SuiteRun]) -> None:
    # The rate of a partial run is of other cases, so it is no part of the trend.
    rates = [rate for run in runs if not run.is_partial and (rate := _rate(run)) is not None][:_TREND_RUNS][::-1]
    if len(rates) > 1:
        bars = "".join(_BARS[int(rate * (len(_BARS) - 1))] for rate in rates)
        print(f"\nPass rate, oldest first: {percent(rates[0])} {bars} {percent(rates[-1])}")
    for run in runs:
        for change, threads in (("failing", run.newly_failing), ("passing", run.newly_passing)):
            if threads:
                print(log_line(f"Run {run.id}, newly {change}: {few_names(threads)}"))
