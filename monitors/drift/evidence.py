"""Two questions about a difference: is it real, and is it large enough to matter?"""

from collections.abc import Sequence
from functools import cache
from math import log
from statistics import fmean
from typing import NamedTuple

from tracegrade.monitors.drift.signals import Kind, Signal

MIN_VOTES = 20  # on each side

# Below these, a difference matters to nobody, whatever its ratio.
_LEAST_DIFFERENCE: dict[Kind, float] = {
    "tool_share": 0.01,
    "tool_failure_rate": 0.03,
    "failure_rate": 0.03,
    "pass_rate": 0.03,
    "llm_calls": 0.25,
    "tokens": 10,
    "latency_ms": 100,
}


class Count(NamedTuple):
    """A hit is a 1 of a share, or an amount above some pivot. Counting those makes outliers harmless."""

    votes: int
    hits: int


class Bar(NamedTuple):
    share_ratio: float
    share_difference: float  # enough by itself, since a share near 100% cannot move by a large ratio
    amount_ratio: float

    def is_met(self, signal: Signal, before: float, after: float) -> bool:
        low, high = sorted((before, after))
        if high - low < _LEAST_DIFFERENCE[signal.kind]:
            return False
        if signal.is_amount:
            return high >= low * self.amount_ratio
        if high >= low * self.share_ratio or high - low >= self.share_difference:
            return True
        return signal.kind != "tool_share" and 1 - low >= (1 - high) * self.share_ratio


LARGE = Bar(4, 0.5, 3)
MATERIAL = Bar(1.6, 0.25, 1.6)  # a swing of ±20% in the traffic mix gives a ratio of up to 1.5
NOTICEABLE = Bar(1.25, 0.12, 1.25)


def evidence(votes: int, hits: int, later_votes: int, later_hits: int) -> float:
    """The log-likelihood ratio of two rates against one."""
    misses, later_misses = votes - hits, later_votes - later_hits
    apart = _xlogx(hits) + _xlogx(misses) + _xlogx(later_hits) + _xlogx(later_misses)
    together = _xlogx(hits + later_hits) + _xlogx(misses + later_misses) - _xlogx(votes + later_votes)
    return apart - _xlogx(votes) - _xlogx(later_votes) - together


def count(values: Sequence[float], pivot: float) -> Count:
    return Count(len(values), sum([value > pivot for value in values]))


def level(signal: Signal, values: Sequence[float]) -> float:
    """A share, or the mean of an amount without its lowest and highest tenth."""
    cut = len(values) // 10
    return fmean(sorted(values)[cut : len(values) - cut] if signal.is_amount else values)


def recent_lengths(longest: int) -> list[int]:
    """How far back to look for a change. Each is a quarter longer than the last, so there are few."""
    lengths, length = [], MIN_VOTES
    while length <= longest:
        lengths.append(length)
        length += length // 4
    return lengths


@cache
def _xlogx(number: int) -> float:
    return number * log(number) if number else 0.0
