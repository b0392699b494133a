"""The command."""

import shutil
import signal
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.faults import cluster, kills, outages, overload
from benchmarks.faults.findings import Findings
from benchmarks.faults.trial import Plan
from benchmarks.machine import describe_machine
from benchmarks.waiting import Failure

SCENARIOS = {
    "kills": kills.kills,
    "cluster": kills.cluster,
    "scaling": cluster.scaling,
    "full-disk": outages.full_disk,
    "locked-sqlite": outages.locked_sqlite,
    "locked-postgres": outages.locked_postgres,
    "overload": overload.overload,
}
_SHOWN = 20


def main(
    scenarios: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(SCENARIOS)}. Default: all.")] = None,
    seed: int = Plan.seed,
    kills: Annotated[int, typer.Option(min=1, max=1000)] = Plan.kills,
    seconds: Annotated[float, typer.Option(min=1, max=120, help="How long an outage or a flood lasts.")] = Plan.seconds,
) -> None:
    """Break real servers under load. Exits 1 on any violation or missed target, and keeps that scenario's logs."""
    if unknown := [name for name in scenarios or () if name not in SCENARIOS]:
        raise typer.BadParameter(f"{unknown[0]!r} is not one of {', '.join(SCENARIOS)}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped too
    print(describe_machine())
    passed = [_run(name, seed, kills, seconds) for name in scenarios or SCENARIOS]
    raise typer.Exit(int(not all(passed)))


def _run(name: str, seed: int, kills: int, seconds: float) -> bool:
    print(f"\n{name}, seed {seed}", flush=True)
    folder = Path(tempfile.mkdtemp(prefix=f"tracegrade-{name}-"))
    try:
        findings = SCENARIOS[name](Plan(folder, seed, kills, seconds))
    except Failure as failure:
        findings = Findings(violations=[str(failure)])
    for figure, value in findings.figures.items():
        print(f"  {figure}: {value}")
    if faults := [*findings.misses, *findings.violations]:
        print(*(f"  FAILED {fault}" for fault in faults[:_SHOWN]), f"  {len(faults)} in all. Logs: {folder}", sep="\n")
    else:
        print("  No violation.", flush=True)
        shutil.rmtree(folder)
    return not faults


if __name__ == "__main__":
    typer.run(main)
