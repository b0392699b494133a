"""Find where a signal changed for the worse, among runs that are independent of each other."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from tracegrade.monitors.drift.evidence import LARGE, MATERIAL, MIN_VOTES, count, evidence, level, recent_lengths
from tracegrade.monitors.drift.signals import Run, Signal, values_of
from tracegrade.monitors.drift.tallies import MIN_HITS, Tally, tallies
from tracegrade.store.times import DAY

_THRESHOLD = 15
_THRESHOLD_AT_THE_NEWEST_RELEASE = 12  # one point that is known beforehand gives chance fewer openings
_SWING = 1.5  # from 20% below a share's mean to 20% above
_THRESHOLD_BEYOND_A_SWING = 10
_RELEASE_HEAD_START = 6  # a release takes the blame unless another point explains the runs this much better
_ENOUGH_FOR_A_BASELINE = 200  # a version with fewer runs is pooled with those before it


class Split(NamedTuple):
    """The runs from `start` to `at` are set against those from `at` on."""

    start: int
    at: int
    is_release: bool
    threshold: int


class Shift(NamedTuple):
    signal: Signal
    pivot: float
    is_release: bool
    before: Sequence[Run]
    after: Sequence[Run]


class _Candidate(NamedTuple):
    weight: float
    split: Split
    pivot: float


def scan(votes: Sequence[Run], muted: Collection[Signal]) -> Iterator[Shift]:
    """`votes` are in order of version, and then of time."""
    releases = [at for at in range(1, len(votes)) if votes[at].version != votes[at - 1].version]
    newest = releases[-1] if releases else 0
    points = [len(votes) - length for length in recent_lengths(len(votes) - newest - 1)]
    splits = [_split(releases, at, is_release=False) for at in points]
    splits += [_split(releases, at, is_release=True) for at in _thinned(releases, len(votes))]
    # Only a signal's likeliest point is judged: somewhere, chance always makes a modest change look large.
    for signal, best in _likeliest(votes, splits, muted).items():
        split = best.split if best.split.is_release else _sharpened(votes, signal, best, newest)
        before, after = votes[split.start : split.at], votes[split.at :]
        early, late = values_of(before, signal), values_of(after, signal)
        was, now = level(signal, early), level(signal, late)
        if split.is_release or (_spans_a_day(before) and _spans_a_day(after)):
            matters = MATERIAL.is_met(signal, was, now)
        else:
            matters = LARGE.is_met(signal, was, now) and (signal.kind != "tool_share" or _exceeds_a_swing(early, late))
        if matters and signal.is_worse(was, now):
            yield Shift(signal, best.pivot, split.is_release, before, after)


def _split(releases: list[int], at: int, *, is_release: bool) -> Split:
    """A point soon after a release has the same baseline as the release, so that neither has an advantage."""
    earlier = bisect_left(releases, at)
    starts = releases[max(earlier - (1 if is_release else 2), 0) : earlier]
    start = max((start for start in starts if at - start >= _ENOUGH_FOR_A_BASELINE), default=0)
    threshold = _THRESHOLD_AT_THE_NEWEST_RELEASE if is_release and at == releases[-1] else _THRESHOLD
    return Split(start, at, is_release, threshold)


def _thinned(releases: list[int], end: int) -> Iterator[int]:
    """With a version for each commit there may be hundreds, and near ones tell the same story."""
    length = 0
    for at in reversed(releases):
        if end - at >= max(MIN_VOTES, length * 1.02):
            length = end - at
            yield at


def _likeliest(votes: Sequence[Run], splits: list[Split], muted: Collection[Signal]) -> dict[Signal, _Candidate]:
    cuts = sorted({0, len(votes), *(cut for split in splits for cut in split[:2])})
    placed = [(bisect_left(cuts, split.start), bisect_left(cuts, split.at), split) for split in splits]
    best: dict[Signal, _Candidate] = {}
    for tally in tallies(votes, cuts):
        if tally.signal not in muted and (found := max(_candidates(tally, placed), default=None)):
            best[tally.signal] = max(found, best.get(tally.signal, found))
    return best


def _candidates(tally: Tally, placed: Iterable[tuple[int, int, Split]]) -> Iterator[_Candidate]:
    signal, pivot, votes, hits = tally
    for start, at, split in placed:
        early, early_hits = votes[at] - votes[start], hits[at] - hits[start]
        late, late_hits = votes[-1] - votes[at], hits[-1] - hits[at]
        if early < MIN_VOTES or late < MIN_VOTES:
            continue
        if (weight := evidence(early, early_hits, late, late_hits)) < split.threshold:
            continue
        was, now = early_hits / early, late_hits / late
        newly_common = late_hits if now > was else late - late_hits
        if signal.is_worse(was, now) and newly_common >= MIN_HITS:
            yield _Candidate(weight + _RELEASE_HEAD_START * split.is_release, split, pivot)


def _sharpened(votes: Sequence[Run], signal: Signal, best: _Candidate, newest: int) -> Split:
    """The likeliest run near one of the few points that were tried."""
    start, rough = best.split[:2]
    known = [
        (at, value > best.pivot) for at in range(start, len(votes)) if (value := votes[at].value(signal)) is not None
    ]
    total, reach = sum(hit for _, hit in known), (len(votes) - rough) // 3
    hits, weights = 0, []
    for early, (at, hit) in enumerate(known):
        if abs(at - rough) <= reach and at > newest and MIN_VOTES <= early <= len(known) - MIN_VOTES:
            weights.append((evidence(early, hits, len(known) - early, total - hits), at))
        hits += hit
    return best.split._replace(at=max(weights)[1] if weights else rough)


def _exceeds_a_swing(early: Sequence[float], late: Sequence[float]) -> bool:
    """A swing in the traffic and a little bad luck can together look large. So the swing is taken off first."""
    low, high = sorted((count(early, 0), count(late, 0)), key=lambda side: side.hits / side.votes)
    return evidence(*low, high.votes, round(high.hits / _SWING)) >= _THRESHOLD_BEYOND_A_SWING


def _spans_a_day(runs: Sequence[Run]) -> bool:
    """Then the time of day cannot explain a difference."""
    return runs[-1].start_time - runs[0].start_time >= DAY
