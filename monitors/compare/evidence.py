"""Whether a signal differs between two sets of runs. A conversation has one vote: the mean of its runs."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from math import exp, fsum, hypot, lgamma, log1p, sqrt
from statistics import NormalDist, fmean
from typing import Literal

from tracegrade.monitors.drift.signals import Run, Signal, values_of
from tracegrade.monitors.reports import wilson_interval
from tracegrade.store.bulk import grouped

Verdict = Literal["better", "worse", "no_clear_change", "too_little_data"]
SignalVerdict = Verdict | Literal["changed"]
Conversations = Sequence[Sequence[Run]]

LEAST_TO_TEST = 10  # conversations a side, for one signal
LEAST_TO_CLEAR = 30  # for a candidate to be called anything but worse
_FALSE_ALARM = 0.01  # the chance that any signal of an unchanged service is called worse
_TOOL_FALL = 0.35
_RISE = 1.25
_SMALL_STEP, _LARGE_STEP = 0.01, 0.05
_LEAST_LATENCY_MS = 100


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Evidence:
    signal: Signal
    before: list[float]  # the votes
    after: list[float]
    runs: tuple[int, int]  # behind the votes of each side

    @property
    def is_testable(self) -> bool:
        return min(len(self.before), len(self.after)) >= LEAST_TO_TEST


def conversations_of(runs: Iterable[Run]) -> Conversations:
    return list(grouped(runs, lambda run: (run.conversation, run.key if run.conversation is None else None)).values())


def weigh(
    signals: Iterable[Signal], baseline: Conversations, candidate: Conversations
) -> list[tuple[Evidence, SignalVerdict]]:
    sides = _Voters(baseline), _Voters(candidate)
    found = [_evidence(signal, *sides) for signal in signals]
    chance = _FALSE_ALARM / max(sum(each.is_testable for each in found), 1)
    return [(each, _verdict(each, chance)) for each in found]


def overall_verdict(verdicts: Sequence[SignalVerdict], baseline: Conversations, candidate: Conversations) -> Verdict:
    """Nothing makes up for a signal that is worse: an agent that drops a tool is also faster and cheaper."""
    if "worse" in verdicts:
        return "worse"
    if min(len(baseline), len(candidate)) < LEAST_TO_CLEAR:
        return "too_little_data"
    return "better" if "better" in verdicts else "no_clear_change"


def estimate(signal: Signal, votes: Sequence[float]) -> Estimate | None:
    """With its 95% interval."""
    if not votes:
        return None
    mean = fmean(votes)
    if not signal.is_amount:
        return Estimate(mean, *wilson_interval(round(fsum(votes)), len(votes)))
    margin = _student(0.025, len(votes)) * sqrt(_variance(votes) / len(votes))
    return Estimate(mean, max(mean - margin, 0), mean + margin)


def difference(before: Estimate, after: Estimate) -> Estimate:
    """Newcombe's interval, which is made from those of the two sides."""
    change = after.value - before.value
    below = hypot(after.value - after.low, before.high - before.value)
    above = hypot(after.high - after.value, before.value - before.low)
    return Estimate(change, change - below, change + above)


class _Voters:
    """Most runs have the same shares as many others, so a share is read from one run of each kind."""

    def __init__(self, conversations: Conversations) -> None:
        self._conversations = conversations
        kinds: dict[Hashable, tuple[int, Run]] = {}
        self._places = [[kinds.setdefault(_shares(run), (len(kinds), run))[0] for run in own] for own in conversations]
        self._one_of_each = [run for _, run in kinds.values()]

    def votes(self, signal: Signal) -> tuple[list[float], int]:
        """And the number of runs behind them."""
        if signal.is_amount:
            recorded = [values_of(runs, signal) for runs in self._conversations]
        else:
            by_kind = [run.value(signal) for run in self._one_of_each]
            recorded = [[value for place in own if (value := by_kind[place]) is not None] for own in self._places]
        return [sum(values) / len(values) for values in recorded if values], sum(map(len, recorded))


def _shares(run: Run) -> Hashable:
    return run.failed, run.tools, run.checked_tools, run.failed_tools, *(run.verdicts or {}).items()


def _evidence(signal: Signal, baseline: _Voters, candidate: _Voters) -> Evidence:
    (before, runs_before), (after, runs_after) = baseline.votes(signal), candidate.votes(signal)
    return Evidence(signal, before, after, (runs_before, runs_after))


def _verdict(evidence: Evidence, chance: float) -> SignalVerdict:
    if not evidence.is_testable:
        return "too_little_data"
    signal, before, after = evidence.signal, fmean(evidence.before), fmean(evidence.after)
    lower, higher = (evidence.before, evidence.after) if before < after else (evidence.after, evidence.before)
    is_clear = _amount_is_higher if signal.is_amount else _share_is_higher
    if not (_is_material(signal, min(before, after), max(before, after)) and is_clear(lower, higher, chance)):
        return "no_clear_change"
    if signal.kind == "tool_share":
        return "worse" if after < before else "changed"
    return "worse" if signal.is_worse(before, after) else "better"


def _is_material(signal: Signal, low: float, high: float) -> bool:
    step = high - low
    if signal.kind == "tool_share":
        return step > _TOOL_FALL * high
    if signal.is_amount:
        return high > _RISE * low and (signal.kind != "latency_ms" or step >= _LEAST_LATENCY_MS)
    fewer_failures = 1 - high if signal.kind == "pass_rate" else low
    return step >= _LARGE_STEP or (step >= _SMALL_STEP and fewer_failures + step > _RISE * fewer_failures)


def _share_is_higher(lower: Sequence[float], higher: Sequence[float], chance: float) -> bool:
    """Fisher's exact test, one-sided. The normal approximation would cry wolf at two failures in a small canary."""
    theirs = round(fsum(higher))
    hits = theirs + round(fsum(lower))
    all_ways = _log_choose(len(lower) + len(higher), hits)
    as_extreme = range(theirs, min(hits, len(higher)) + 1)
    tail = (exp(_log_choose(len(higher), own) + _log_choose(len(lower), hits - own) - all_ways) for own in as_extreme)
    return fsum(tail) < chance


def _amount_is_higher(lower: Sequence[float], higher: Sequence[float], chance: float) -> bool:
    """A t test on logarithms, so that one very slow run decides nothing."""
    low, high = ([log1p(max(vote, 0)) for vote in votes] for votes in (lower, higher))
    # A few runs often look steadier than they are, so the smaller side is given at least the other's spread.
    few, many = sorted((low, high), key=len)
    error = sqrt(max(_variance(few), _variance(many)) / len(few) + _variance(many) / len(many))
    return fmean(high) - fmean(low) > _student(chance, len(few)) * error


def _log_choose(count: int, chosen: int) -> float:
    return lgamma(count + 1) - lgamma(chosen + 1) - lgamma(count - chosen + 1)


def _variance(votes: Sequence[float]) -> float:
    """`statistics.variance` works in fractions, which is far slower."""
    mean = fmean(votes)
    return fsum((vote - mean) ** 2 for vote in votes) / max(len(votes) - 1, 1)


def _student(tail: float, count: int) -> float:
    """The upper quantile of Student's t, by the first terms of its expansion about the normal's."""
    z, freedom = -NormalDist().inv_cdf(tail), max(count - 1, 1)
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
