"""Watch a run until it ends."""

import time
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from tracegrade.api.cli.columns import cost, reasons
from tracegrade.api.cli.connection import Api
from tracegrade.api.cli.failure import CommandError
from tracegrade.api.cli.output import print_json, printable
from tracegrade.evaluators.rules.wording import counted

_POLL_SECONDS = 0.3


def follow_run(api: Api, monitor: str, run: Any, as_json: bool) -> bool:
    """Returns whether it succeeded."""
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("", total=None)
        while run["finished_at"] is None:
            done, total = run["progress"]["done"], run["progress"]["total"]
            progress.update(task, description=f"Run {run['id']} {run['status']}", completed=done, total=total)
            time.sleep(_POLL_SECONDS)
            earlier, run = run, api.get("monitors", monitor, "runs", run["id"])
            if run == earlier and api.get("monitors", monitor)["state"] == "paused":
                raise CommandError(f"Monitor '{monitor}' is paused. Run {run['id']} goes on once it is resumed.")
    if as_json:
        print_json(run)
    else:
        _print_outcome(run)
    return bool(run["status"] == "succeeded")


def _print_outcome(run: Any) -> None:
    usage = run["usage"]
    results = f"{run['scored']:,} scored, {run['skipped']:,} skipped, {counted(run['errors'], 'error')}"
    print(f"Run {run['id']} {run['status']}: {counted(run['progress']['done'], 'trace')}; {results}.")
    if run["reasons"]:
        print(f"Reasons: {printable(reasons(run))}.")
    tokens = f"{usage['input_tokens']:,} tokens in, {usage['output_tokens']:,} out"
    print(f"Cost: {cost(usage)} ({counted(usage['calls'], 'judge call')}, {tokens}).")
