"""Count every signal's votes and hits up to each of a few cuts, in one pass over the runs."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise
from operator import attrgetter
from typing import NamedTuple, TypeVar

from tracegrade.monitors.drift.signals import AMOUNTS, Run, Signal

MIN_HITS = 8  # fewer may be one person trying again
_MAX_TOOLS = 200
_PIVOTS = (0.1, 0.5, 0.9)  # several, since an amount with many ties may not move across its median

Name = TypeVar("Name")


class Tally(NamedTuple):
    signal: Signal
    pivot: float
    votes: list[int]  # before each cut
    hits: list[int]


def tallies(runs: Sequence[Run], cuts: Sequence[int]) -> Iterator[Tally]:
    """`cuts` rises from 0 to the number of runs."""
    parts = [runs[start:end] for start, end in pairwise(cuts)]
    yield from _tools(parts)
    yield Tally(Signal("failure_rate"), 0, list(cuts), _totals([sum([run.failed for run in part]) for part in parts]))
    yield from _pass_rates(parts)
    yield from _amounts(parts)


def _tools(parts: list[Sequence[Run]]) -> Iterator[Tally]:
    known = [[run.tools for run in part if run.tools is not None] for part in parts]
    votes = _totals([len(part) for part in known])
    called = [Counter(chain.from_iterable(part)) for part in known]
    for name in _common(called):
        yield Tally(Signal("tool_share", name), 0, votes, _totals_of(name, called))
    failed = [Counter(chain.from_iterable([run.failed_tools for run in part if run.failed_tools])) for part in parts]
    if names := _common(failed):
        checked = [Counter(chain.from_iterable([run.checked_tools for run in part])) for part in parts]
        for name in names:
            yield Tally(Signal("tool_failure_rate", name), 0, _totals_of(name, checked), _totals_of(name, failed))


def _pass_rates(parts: list[Sequence[Run]]) -> Iterator[Tally]:
    verdicts = [Counter(chain.from_iterable([run.verdicts.items() for run in part if run.verdicts])) for part in parts]
    for signal in sorted({signal for part in verdicts for signal, _ in part}):
        scored = [part[signal, True] + part[signal, False] for part in verdicts]
        yield Tally(signal, 0, _totals(scored), _totals_of((signal, True), verdicts))


def _amounts(parts: list[Sequence[Run]]) -> Iterator[Tally]:
    for kind in AMOUNTS:
        known = [sorted([value for value in map(attrgetter(kind), part) if value is not None]) for part in parts]
        votes, every = _totals([len(part) for part in known]), sorted(chain.from_iterable(known))
        for pivot in {every[int(share * len(every))] for share in _PIVOTS if every}:
            yield Tally(Signal(kind), pivot, votes, _totals([len(part) - bisect_right(part, pivot) for part in known]))


def _common(parts: list[Counter[str]]) -> list[str]:
    total = Counter(chain.from_iterable(part.elements() for part in parts))
    return [name for name, hits in total.most_common(_MAX_TOOLS) if hits >= MIN_HITS]


def _totals_of(name: Name, parts: list[Counter[Name]]) -> list[int]:
    return _totals([part.get(name, 0) for part in parts])


def _totals(counts: list[int]) -> list[int]:
    return list(accumulate(counts, initial=0))
