"""Simulate how soon drift is flagged, and how often falsely: `python -m benchmarks.drift`. See docs/drift.md."""

import argparse
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from benchmarks.drift_traffic import TOOL, Traffic, runs_of
from tracegrade.monitors.drift.detector import BETWEEN_LOOKS, look
from tracegrade.monitors.drift.signals import Run
from tracegrade.monitors.drift.stream import Stream

BASELINE = 1000
STEADY_RUNS = 10_000


@dataclass(frozen=True)
class Scenario:
    traffic: Traffic
    within: int | None = None  # runs after the change. A steady stream has none


SCENARIOS = {
    "vanishes": Scenario(Traffic(change_at=BASELINE), 75),
    "vanishes-release": Scenario(Traffic(change_at=BASELINE, with_release=True), 75),
    "vanishes-swing": Scenario(Traffic(change_at=BASELINE, swing=0.2), 75),
    "vanishes-conversations": Scenario(Traffic(change_at=BASELINE, conversations=True), 600),
    "halves-release": Scenario(Traffic(change_at=BASELINE, share_after=0.15, with_release=True), 800),
    "steady": Scenario(Traffic()),
    "swing": Scenario(Traffic(swing=0.2)),
    "conversations": Scenario(Traffic(conversations=True)),
    "swing-slow": Scenario(Traffic(swing=0.2, runs_a_day=700)),
    "swing-releases": Scenario(Traffic(swing=0.2, runs_a_version=1000)),
    "commits": Scenario(Traffic(runs_a_version=25)),
}


def runs_to_flag(scenario: Scenario, seed: str, runs_a_look: int) -> float:
    """Infinite unless there is one alert in time, and it leads with the tool."""
    stream, runs = Stream(), runs_of(scenario.traffic, seed)
    _feed(stream, runs, BASELINE)
    within, seen = scenario.within or 0, 0
    while seen < within and not stream.incidents:
        seen += _feed(stream, runs, min(runs_a_look, within - seen))
    return seen if seen and [each.changes[0].signal.name for each in stream.incidents] == [TOOL] else math.inf


def raises_false_alarm(scenario: Scenario, seed: str, runs_a_look: int) -> bool:
    stream, runs = Stream(), runs_of(scenario.traffic, seed)
    seen = 0
    while seen < STEADY_RUNS and not stream.incidents:
        seen += _feed(stream, runs, runs_a_look)
    return bool(stream.incidents)


def _feed(stream: Stream, runs: Iterator[Run], count: int) -> int:
    new = list(islice(runs, count))
    look(stream, new, horizon=new[-1].start_time + 100 * BETWEEN_LOOKS)  # all of them have finished
    return count


def report(name: str, trials: int, seed: str, runs_a_look: int) -> str:
    scenario, seeds = SCENARIOS[name], [f"{seed} {name} {trial}" for trial in range(trials)]
    if scenario.within is None:
        alarms = sum(raises_false_alarm(scenario, each, runs_a_look) for each in seeds)
        return f"{alarms} of {trials} streams raised a false alarm"
    delays = sorted(runs_to_flag(scenario, each, runs_a_look) for each in seeds)
    return (
        f"{sum(map(math.isfinite, delays))} of {trials} flagged within {scenario.within} runs; "
        f"median {delays[trials // 2]}, 95th percentile {delays[math.ceil(trials * 0.95) - 1]}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"of {', '.join(SCENARIOS)}; by default all")
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--seed", default="report")
    parser.add_argument("--runs-a-look", type=int, default=50, help="how many runs arrive between two looks")
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - SCENARIOS.keys():
        parser.error(f"there is no scenario named {min(unknown)}")
    for name in arguments.scenarios or SCENARIOS:
        started = time.process_time()
        found = report(name, arguments.trials, arguments.seed, arguments.runs_a_look)
        print(f"{name}: {found} ({time.process_time() - started:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
