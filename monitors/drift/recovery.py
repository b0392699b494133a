"""When an incident is over. It is judged by the normal that it recorded, never by the recent past."""

from collections.abc import Sequence

from tracegrade.monitors.drift.evidence import (
    MATERIAL,
    MIN_VOTES,
    NOTICEABLE,
    Bar,
    count,
    evidence,
    level,
    recent_lengths,
)
from tracegrade.monitors.drift.signals import Run, values_of
from tracegrade.monitors.drift.stream import Change, Incident, Moment, Stream, have_stopped, in_time, ripe

_THRESHOLD = 12
_LONG_ENOUGH = 500  # normal votes that end an incident with no clear turning point


def review(stream: Stream, incident: Incident, horizon: int) -> None:
    """Take out the changes that are over. The broken runs go too, or the return to normal would look like a change."""
    runs = stream.runs
    since = stream.since(runs, incident)
    if not have_stopped(runs, {incident.version}, horizon):
        present = [run for run in since if run.version == incident.version]
    elif not have_stopped(runs, {run.version for run in since}, horizon):
        present = since
    elif incident.is_release:  # rolled back
        stream.forget(since)
        incident.changes = []
        return
    else:
        present = [run for run in runs if in_time(run) >= incident.at]
    present = ripe(present, horizon)
    if (mended_at := _mended_at(incident.changes[0], present)) is not None:
        stream.forget(run for run in (*since, *present) if in_time(run) < mended_at)
        mended = [run for run in present if in_time(run) >= mended_at]
        incident.changes = [change for change in incident.changes[1:] if _goes_on(change, mended)]


def accept(stream: Stream, incident: Incident) -> None:
    """What came before the change is no longer anything to compare with."""
    stream.incidents.remove(incident)
    stream.accepted_rank = max(stream.accepted_rank, incident.rank)
    if not incident.is_release:
        stream.forget(run for run in stream.runs if in_time(run) < incident.at)


def _mended_at(change: Change, runs: Sequence[Run]) -> Moment | None:
    votes = _votes(change, runs)
    values = values_of(votes, change.signal)
    turning_points = []
    for length in recent_lengths(len(values)):
        earlier, later = count(values[:-length], change.pivot), count(values[-length:], change.pivot)
        earlier = max(earlier, change.broken)
        if (later.hits / length > earlier.hits / earlier.votes) != _rose(change):
            turning_points.append((evidence(*earlier, *later), length))
    weight, likeliest = max(turning_points, default=(0, 0))
    for length in (likeliest, _LONG_ENOUGH) if weight >= _THRESHOLD else (_LONG_ENOUGH,):
        if length <= len(values) and not _is_off(change, values[-length:], NOTICEABLE):
            mended_at: Moment = in_time(votes[-length])
            return mended_at
    return None


def _goes_on(change: Change, runs: Sequence[Run]) -> bool:
    values = values_of(_votes(change, runs), change.signal)
    return len(values) >= MIN_VOTES and _is_off(change, values, MATERIAL)


def _votes(change: Change, runs: Sequence[Run]) -> list[Run]:
    return [run for run in runs if run.turn == change.turn and run.value(change.signal) is not None]


def _is_off(change: Change, values: Sequence[float], bar: Bar) -> bool:
    now = level(change.signal, values)
    return (now > change.normal) == _rose(change) and bar.is_met(change.signal, change.normal, now)


def _rose(change: Change) -> bool:
    if change.signal.kind == "tool_share":
        return change.broken.hits / change.broken.votes > change.normal
    return change.signal.is_worse(0, 1)
