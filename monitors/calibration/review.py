"""What to label next: unlabelled results, as many passes as fails, from all over their time."""

from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import islice
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, Select, bindparam, exists, func, select, tuple_

from tracegrade.collector.tables import summaries, trace_texts
from tracegrade.collector.tags import tag
from tracegrade.monitors.calibration.labels import place_of
from tracegrade.monitors.calibration.sources import came_from
from tracegrade.monitors.calibration.tables import labels, result_sources
from tracegrade.monitors.catalogue import entry_named
from tracegrade.monitors.monitor import monitor_named
from tracegrade.monitors.result import Result
from tracegrade.monitors.scores import RESULTS
from tracegrade.monitors.tables import NOT_PASSED, result_totals, results
from tracegrade.monitors.totals import counting
from tracegrade.store.bulk import one_of
from tracegrade.store.columns import MAX_INTEGER
from tracegrade.store.times import MINUTE, TimeRange, overlap

_ID_BITS = 63
_HOUR = 60 * MINUTE
_POSITION = tuple_(results.c.start_time, results.c.id)
_BOUND = tuple_(*(bindparam(name, type_=results.c.start_time.type) for name in ("time", "result_id")))


class ReviewRequest(TimeRange):
    monitor: str | None = Field(None, description="By default, every monitor that runs the evaluator.")
    limit: int = Field(20, ge=1, le=200)


class ReviewItem(Result):
    service: str
    input: str | None = Field(description="The trace's. `prompt` has all that a judge was shown.")
    output: str | None


class ReviewQueue(BaseModel):
    items: list[ReviewItem] = Field(description="In an order that does not give the verdicts away.")


def review_queue(connection: Connection, name: str, request: ReviewRequest) -> ReviewQueue:
    entry_named(connection, name)
    query = select(result_sources).where(result_sources.c.evaluator == name).order_by(result_sources.c.id.desc())
    if request.monitor is not None:
        query = query.where(result_sources.c.monitor_id == monitor_named(connection, request.monitor).id)
    sources = connection.execute(query).all()
    seen: set[str] = set()

    def side(passed: bool) -> Iterator[Any]:
        for row in _in_turn(_spread(connection, source, passed, request) for source in sources):
            if (place := place_of(row.level, row.conversation or row.trace_key, row.span_id)) not in seen:
                seen.add(place)
                yield row

    ids = [row.id for row in islice(_in_turn([side(False), side(True)]), request.limit)]
    shown = RESULTS.add_columns(summaries.c.service, trace_texts.c.input, trace_texts.c.output).where(
        one_of(results.c.id, ids), *(table.c.trace_key == results.c.trace_key for table in (summaries, trace_texts))
    )
    items = [ReviewItem(**{**row._mapping, "trace_id": row.trace_id.hex()}) for row in connection.execute(shown)]
    return ReviewQueue(items=sorted(items, key=lambda item: tag(item.trace_id, item.span_id or "")))


def _in_turn(streams: Iterable[Iterator[Any]]) -> Iterator[Any]:
    left = list(streams)
    while left:
        if (row := next(stream := left.pop(0), None)) is not None:
            yield row
            left.append(stream)


def _spread(connection: Connection, source: Any, passed: bool, period: TimeRange) -> Iterator[Any]:
    """The first result of each stretch of time, as the longest stretch is halved again and again.

    The cuts are at round binary times, so new results and new labels change few of the picks. Each takes two seeks.
    """
    if (hours := _hours_with(connection, source, passed)) is None:
        return
    start, end = overlap(hours, period.bounds())
    query = _unlabelled(source, passed)
    forward = query.where(_POSITION >= _BOUND, results.c.start_time < end).order_by(*_POSITION.clauses)
    backward = query.where(_POSITION < _BOUND, results.c.start_time >= start)
    backward = backward.order_by(results.c.start_time.desc(), results.c.id.desc())

    def seek(direction: Select[*tuple[Any, ...]], position: int) -> Any:
        time, result_id = divmod(position, 1 << _ID_BITS)
        return connection.execute(direction, {"time": time, "result_id": result_id}).first()

    stretches: list[tuple[int, int, int]] = []

    def add(first: int, last: int) -> None:
        if first < last:
            heappush(stretches, (-(first ^ last).bit_length(), first, last))

    if (row := seek(forward, start << _ID_BITS)) is None:
        return
    yield row
    add(_position(row), _position(seek(backward, end << _ID_BITS)))
    while stretches:
        size, first, last = heappop(stretches)
        cut = last >> (-size - 1) << (-size - 1)
        yield (row := seek(forward, cut))
        add(_position(row), last)
        add(first, _position(seek(backward, cut)))


def _position(row: Any) -> int:
    return int(row.start_time << _ID_BITS | row.id)


def _hours_with(connection: Connection, source: Any, passed: bool) -> tuple[int, int] | None:
    """From the totals, so that no search goes through all the results for a kind that they do not have."""
    totals = result_totals.c
    query = select(func.min(totals.start_time), func.max(totals.start_time)).where(
        totals.grain == 3600, *counting(source.monitor_id, {"evaluator": source.name, "passed": passed})
    )
    first, last = connection.execute(query).one()
    return None if first is None else (first, min(last + _HOUR, MAX_INTEGER))


def _unlabelled(source: Any, passed: bool) -> Select[*tuple[Any, ...]]:
    own = labels.c.evaluator == source.evaluator
    same: list[ColumnElement[bool]] = [labels.c[name] == results.c[name] for name in ("trace_key", "level")]
    conversations = select(labels.c.conversation).where(own, labels.c.conversation.is_not(None))
    query = select(*(results.c[name] for name in ("id", "start_time", "trace_key", "level", "span_id", "conversation")))
    return query.where(
        results.c.monitor_id == source.monitor_id,
        came_from(source),
        results.c.passed == passed,
        *([] if passed else [NOT_PASSED]),
        ~exists().where(own, *same, labels.c.span_id.is_not_distinct_from(results.c.span_id)),
        results.c.conversation.is_(None) | results.c.conversation.not_in(conversations),
    ).limit(1)
