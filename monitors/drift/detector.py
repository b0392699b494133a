"""One look at a stream. It uses no database, so the simulation drives the very code that the worker does."""

from collections.abc import Sequence

from tracegrade.monitors.drift.evidence import MIN_VOTES
from tracegrade.monitors.drift.incidents import bring_up_to_date, record
from tracegrade.monitors.drift.recovery import review
from tracegrade.monitors.drift.scan import scan
from tracegrade.monitors.drift.signals import Run
from tracegrade.monitors.drift.stream import EXPORT_DELAY, WINDOW, Stream, began, have_stopped, in_time, ripe
from tracegrade.store.bulk import grouped
from tracegrade.store.times import SECOND

BETWEEN_LOOKS = 2 * SECOND
_SLICE = WINDOW // 4  # a backlog is taken in steps, or its end would push its own baseline out of the window
_VERSIONS_AT_ONCE = 3


def look(stream: Stream, new: Sequence[Run], horizon: int) -> bool:
    """Every trace heard before `horizon` has been given. Returns whether time alone may change the outcome."""
    new = sorted(new, key=in_time)
    for start in range(0, len(new) or 1, _SLICE):
        stream.take(new[start : start + _SLICE])
        _review(stream, horizon)
        ready = ripe(stream.runs, horizon)
        is_waiting = len(ready) < len(stream.runs)
        _detect(stream, ready, horizon)
        stream.trim()
    for incident in stream.incidents:
        bring_up_to_date(stream, incident, stream.runs)
    may_be_rolled_back = stream.incidents and any(began(run) > horizon - 2 * EXPORT_DELAY for run in stream.runs)
    return is_waiting or bool(may_be_rolled_back)


def _review(stream: Stream, horizon: int) -> None:
    for incident in stream.incidents:
        review(stream, incident, horizon)
    stream.incidents = [incident for incident in stream.incidents if incident.changes]


def _detect(stream: Stream, runs: Sequence[Run], horizon: int) -> None:
    for version in _running_versions(stream, runs, horizon):
        lineage = stream.lineage(runs, version)
        # Each turn of conversations is a series of its own, in which a conversation has one vote.
        for _, votes in sorted(grouped(lineage, lambda run: run.turn).items()):
            if len(votes) >= 2 * MIN_VOTES:
                muted = {change.signal for incident in stream.incidents for change in incident.changes}
                for shift in sorted(scan(votes, muted), key=lambda shift: (not shift.is_release, len(shift.after))):
                    record(stream, lineage, shift)


def _running_versions(stream: Stream, runs: Sequence[Run], horizon: int) -> list[str | None]:
    if len(stream.ranks) == 1:
        return list(stream.ranks)
    latest = list(dict.fromkeys([run.version for run in reversed(runs)]))[:_VERSIONS_AT_ONCE]
    return sorted((each for each in latest if not have_stopped(runs, {each}, horizon)), key=stream.ranks.__getitem__)
