"""The command."""

import re
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.growth.actions import seconds_of, stocked
from benchmarks.growth.coverage import uncovered
from benchmarks.growth.evaluators import measure_evaluators
from benchmarks.growth.items import ITEMS
from benchmarks.growth.sizes import FACTOR
from benchmarks.growth.timing import HEADING, Growth
from benchmarks.machine import describe_machine
from benchmarks.waiting import Failure


def main(
    only: Annotated[str, typer.Argument(help="Time the items whose names match this pattern. Default: all.")] = "",
    scale: Annotated[float, typer.Option(min=0.05, max=10, help="Multiply the usual sizes by this.")] = 1,
) -> None:
    """Print each item's CPU time at the usual size and at ten times that. Needs Linux.

    `job` is the ratio that its work calls for. It exits 1 if an item takes over twice that, and 5 ms more.
    Without a pattern, an evaluator's line is for the shape of trace on which it is slowest.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped too
    is_wanted = re.compile(only).search
    print(describe_machine(), HEADING, sep="\n\n")
    try:
        found = [*_of_evaluators(scale, is_wanted, every_shape=bool(only)), *_of_servers(scale, is_wanted)]
    except Failure as failure:
        sys.exit(str(failure))
    steep = [growth for growth in found if growth.is_too_steep]
    print(f"\n{len(steep)} of {len(found)} measurements grow too steeply.")
    for growth in steep:
        print(f"{growth} ({growth.size.label(scale)})")
    raise typer.Exit(int(bool(steep)))


def _of_evaluators(scale: float, is_wanted: Callable[[str], object], every_shape: bool) -> Iterator[Growth]:
    for shapes in measure_evaluators(scale, is_wanted):
        worst = max(shapes, key=lambda growth: (growth.is_too_steep, growth.large))
        for growth in shapes if every_shape else [worst]:
            print(f"{growth} ({growth.size.label(scale)})", flush=True)
        yield from shapes


def _of_servers(scale: float, is_wanted: Callable[[str], object]) -> Iterator[Growth]:
    if not (items := [item for item in ITEMS if is_wanted(item.action)]):
        return
    with (
        tempfile.TemporaryDirectory(prefix="tracegrade-growth-") as folder,
        stocked(Path(folder, "usual"), scale) as usual,
        stocked(Path(folder, "large"), scale * FACTOR) as large,
    ):
        for size, job, action in items:
            growth = Growth(action, size, job, seconds_of(action, usual), seconds_of(action, large))
            print(f"{growth} ({size.label(scale)})", flush=True)
            yield growth
        missing = uncovered((item.action for item in ITEMS), usual.node.http.get("/openapi.json").json())
    print(f"\nNo item covers: {', '.join(missing)}." if missing else "\nEvery route, page and command has an item.")


if __name__ == "__main__":
    typer.run(main)
