"""A stream is one service in one environment: its recent runs, its versions, and what is wrong with it now."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter
from statistics import median_low
from typing import Any

import msgspec

from tracegrade.monitors.drift.evidence import Count
from tracegrade.monitors.drift.signals import Run, Signal
from tracegrade.store.times import MINUTE, SECOND

WINDOW = 2000  # runs of one version
LAST_TURN = 20  # stands for every later turn too
EXPORT_DELAY = 5 * SECOND  # the SDKs' default
_MAX_RUNS = 3 * WINDOW
_MAX_VERSIONS = 5000
_BETWEEN_LATE_VOTES = 30 * MINUTE
_LONGEST_WAIT = 5 * MINUTE
_SILENT_RUNS = 30
_SILENT_GAPS = 15

Moment = tuple[int, int]  # a start time, and a trace key to break ties
DAWN: Moment = (0, 0)
in_time = attrgetter("start_time", "key")


class Figure(msgspec.Struct):
    """A signal over all the runs of one side, as people are shown it."""

    value: float
    runs: int


class Movement(msgspec.Struct):
    signal: Signal
    before: Figure
    after: Figure


class Change(Movement):
    """A movement that alerts, with the votes that showed it. They stay as they are, however old they become."""

    turn: int
    pivot: float
    normal: float
    broken: Count


class Incident(msgspec.Struct):
    """The signals that changed at one point. It is one alert."""

    key: str
    version: str | None
    rank: int
    at: Moment
    is_release: bool
    versions_before: list[str | None]
    versions_after: list[str | None]
    changes: list[Change] = []  # the most telling first
    alongside: list[Movement] = []
    examples: tuple[list[int], list[int]] = ([], [])  # trace keys, before and after
    neighbours: tuple[list[int], list[int]] = ([], [])  # runs near the point, whatever they did
    causes: dict[str, dict[str, Any]] | None = None


class Stream(msgspec.Struct):
    seq: int = 0  # the last settle number taken in
    runs: list[Run] = []  # oldest first
    ranks: dict[str | None, int] = {}  # when each version was first seen
    accepted_rank: int = 0  # versions from this one on are not compared with earlier ones
    incidents: list[Incident] = []

    def take(self, new: Sequence[Run]) -> None:
        """A run that has settled again replaces itself."""
        keys = {run.key for run in new}
        runs = [run for run in self.runs if run.key not in keys]
        conversations = {run.conversation for run in new} - {None}
        voted = {_ballot(run) for run in runs if run.conversation in conversations}
        for run in new:
            if run.conversation is not None:
                if (ballot := _ballot(run)) in voted:
                    continue
                voted.add(ballot)
            if run.version not in self.ranks:
                self.ranks[run.version] = run.start_time + run.key  # the key keeps two ranks from being equal
            runs.append(run)
        self.runs = sorted(runs, key=in_time)

    def trim(self) -> None:
        """Keep the latest runs of each version that has any among the latest of all."""
        if len(self.runs) > WINDOW:
            surplus = Counter([run.version for run in self.runs])
            surplus.subtract(dict.fromkeys({run.version for run in self.runs[-WINDOW:]}, WINDOW))
            self.runs = [run for run in self.runs if not _use_up(surplus, run.version)][-_MAX_RUNS:]
        if not self.incidents or len(self.ranks) > _MAX_VERSIONS:  # until then, a rollback must be known as one
            self.ranks = {version: self.ranks[version] for version in {run.version for run in self.runs}}

    def forget(self, runs: Iterable[Run]) -> None:
        keys = {run.key for run in runs}
        self.runs = [run for run in self.runs if run.key not in keys]

    def place(self, run: Run) -> tuple[int, Moment]:
        return self.ranks[run.version], in_time(run)

    def lineage(self, runs: Sequence[Run], version: str | None) -> Sequence[Run]:
        """Those of a version and of the versions before it, in that order even if they ran side by side."""
        if len(self.ranks) == 1:
            return runs
        ranks, last = self.ranks, self.ranks[version]
        first = self.accepted_rank if last >= self.accepted_rank else 0
        return sorted([run for run in runs if first <= ranks[run.version] <= last], key=lambda run: ranks[run.version])

    def since(self, runs: Sequence[Run], incident: Incident) -> list[Run]:
        point = (incident.rank, DAWN if incident.is_release else incident.at)
        return [run for run in runs if self.place(run) >= point]


def began(run: Run) -> int:
    """When it started, but no later than the server's own clock allows."""
    return min(run.start_time, run.heard_at - int((run.latency_ms or 0) * 1e6))


def ripe(runs: Sequence[Run], horizon: int) -> list[Run]:
    """Of the runs that began last, only the quick ones are in. Alone, they would look as if a slow tool had gone."""
    latencies = sorted([run.latency_ms or 0 for run in runs[::5]])
    slow = int(latencies[len(latencies) * 19 // 20] * 1e6) if latencies else 0
    limit = horizon - min(slow + min(10 * slow, EXPORT_DELAY), _LONGEST_WAIT)
    # One allowance for all. With each run's own, slow runs whose spans end in the future would come in first.
    clock_ahead = median_low([run.start_time - began(run) for run in runs[::5]] or [0])
    return [run for run in runs if run.start_time <= limit + clock_ahead or run.heard_at <= limit]


def have_stopped(runs: Sequence[Run], versions: Collection[str | None], horizon: int) -> bool:
    """Others have gone on for much longer than they usually do between two runs of these versions."""
    own = [at for at, run in enumerate(runs) if run.version in versions][-50:]
    if not own:
        return bool(runs)
    others_between = (own[-1] - own[0] + 1) / len(own) - 1
    if others_between and began(runs[own[-1]]) > horizon - 2 * EXPORT_DELAY:  # a canary exports in its own time
        return False
    return len(runs) - 1 - own[-1] >= max(_SILENT_RUNS, _SILENT_GAPS * others_between)


def _ballot(run: Run) -> tuple[int | None, int, int]:
    return run.conversation, run.turn, run.start_time // _BETWEEN_LATE_VOTES if run.turn == LAST_TURN else 0


def _use_up(surplus: Counter[str | None], version: str | None) -> bool:
    if surplus[version] <= 0:
        return False
    surplus[version] -= 1
    return True
