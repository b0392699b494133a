"""Turn a shift into an incident, or add it to the incident that has the same cause."""

from bisect import bisect_left
from collections.abc import Sequence

from tracegrade.monitors.alerts.alert import key_of
from tracegrade.monitors.drift.evidence import MIN_VOTES, NOTICEABLE, count, evidence, level
from tracegrade.monitors.drift.scan import Shift
from tracegrade.monitors.drift.signals import Kind, Run, Signal, values_of
from tracegrade.monitors.drift.stream import DAWN, Change, Figure, Incident, Movement, Stream, in_time
from tracegrade.monitors.drift.tallies import tallies

_MOST_TELLING_FIRST: tuple[Kind, ...] = (
    "tool_failure_rate",
    "tool_share",
    "failure_rate",
    "pass_rate",
    "llm_calls",
    "tokens",
    "latency_ms",
)
_EXAMPLES = 3
_NEIGHBOURS = 5
_NEAR = 100  # runs
_EVIDENCE_ALONGSIDE = 6
_MAX_ALONGSIDE = 20


def record(stream: Stream, lineage: Sequence[Run], shift: Shift) -> None:
    """A shift is seen at one turn of conversations. Here it is set among the runs of every turn."""
    first, signal = shift.after[0], shift.signal
    rank = stream.ranks[first.version]
    start = bisect_left(lineage, (stream.ranks[shift.before[0].version], DAWN), key=stream.place)
    at = bisect_left(lineage, (rank, DAWN if shift.is_release else in_time(first)), key=stream.place)
    before, after = lineage[start:at], lineage[at:]
    was, now = (level(signal, values_of(side, signal)) for side in (shift.before, shift.after))
    moved = _movement(signal, before, after)
    if moved is None or (moved.after.value > moved.before.value) != (now > was):  # it only went to another turn
        return
    if (incident := _same_cause(stream, lineage, at)) is None:
        key = key_of(rank, first.key, signal)
        incident = Incident(
            key, first.version, rank, in_time(after[0]), shift.is_release, _versions(before), _versions(after)
        )
        incident.neighbours = _spread(before[-_NEAR:]), _spread(after[:_NEAR])
        stream.incidents.append(incident)
    broken = count(values_of(shift.after, signal), shift.pivot)
    change = Change(signal, moved.before, moved.after, first.turn, shift.pivot, was, broken)
    incident.changes = _by_interest([*incident.changes, change])
    if incident.changes[0] is change:
        incident.examples = _examples(before, signal, highest=was > now), _examples(after, signal, highest=now > was)
        incident.alongside = _alongside(before, after)


def bring_up_to_date(stream: Stream, incident: Incident, runs: Sequence[Run]) -> None:
    after = stream.since(runs, incident)
    incident.versions_after = _versions(after) or incident.versions_after
    for moved in (*incident.changes, *incident.alongside):
        moved.after = _figure(moved.signal, after) or moved.after


def _same_cause(stream: Stream, lineage: Sequence[Run], at: int) -> Incident | None:
    """The longer a shift took to show, the less sure is the point at which it began."""
    for incident in stream.incidents:
        own = len(lineage) - len(stream.since(lineage, incident))
        if abs(own - at) <= 30 + (len(lineage) - at) // 3 and own < len(lineage):
            return incident
    return None


def _by_interest(changes: list[Change]) -> list[Change]:
    failing = sum(c.after.value - c.before.value for c in changes if c.signal.kind == "failure_rate")

    def interest(change: Change) -> tuple[int, float]:
        kind, rise = change.signal.kind, change.after.value - change.before.value
        if kind == "tool_share" and failing >= abs(rise) / 2:  # the runs that would have called it may have failed
            return _MOST_TELLING_FIRST.index("failure_rate"), 1
        return _MOST_TELLING_FIRST.index(kind), rise if kind == "tool_share" else -abs(rise)

    return sorted(changes, key=interest)


def _alongside(before: Sequence[Run], after: Sequence[Run]) -> list[Movement]:
    """Whatever else moved there, for better or worse."""
    weights = {}
    for signal, _, votes, hits in tallies([*before, *after], [0, len(before), len(before) + len(after)]):
        weight = evidence(votes[1], hits[1], votes[2] - votes[1], hits[2] - hits[1])
        if weight >= _EVIDENCE_ALONGSIDE:
            weights[signal] = weight
    strongest = sorted(weights, key=weights.__getitem__, reverse=True)[:_MAX_ALONGSIDE]
    return [moved for signal in strongest if (moved := _movement(signal, before, after))]


def _movement(signal: Signal, before: Sequence[Run], after: Sequence[Run]) -> Movement | None:
    was, now = _figure(signal, before), _figure(signal, after)
    return Movement(signal, was, now) if was and now and NOTICEABLE.is_met(signal, was.value, now.value) else None


def _figure(signal: Signal, runs: Sequence[Run]) -> Figure | None:
    values = values_of(runs, signal)
    return Figure(level(signal, values), len(values)) if len(values) >= MIN_VOTES else None


def _versions(runs: Sequence[Run]) -> list[str | None]:
    """The first and the last."""
    return list(dict.fromkeys(run.version for run in (*runs[:1], *runs[-1:])))


def _examples(runs: Sequence[Run], signal: Signal, *, highest: bool) -> list[int]:
    """The newest of the runs that show the side's character: an amount's middle ones, and a share's 1s or 0s."""
    known = [(value, run.key) for run in reversed(runs) if (value := run.value(signal)) is not None]
    aim = level(signal, [value for value, _ in known]) if signal.is_amount else highest
    return [key for _, key in sorted(known, key=lambda each: abs(each[0] - aim))[:_EXAMPLES]]


def _spread(runs: Sequence[Run]) -> list[int]:
    """A few runs of different conversations, from the middle of equal stretches."""
    keys = list({run.conversation or run.key: run.key for run in runs}.values())
    step = max(len(keys) // _NEIGHBOURS, 1)
    return keys[step // 2 :: step][:_NEIGHBOURS]
