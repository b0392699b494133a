"""The way to the traces that fit a filter: start from whatever narrows them most."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, FromClause, Select, bindparam, select

from tracegrade.collector.filters import TraceFilter
from tracegrade.collector.tables import NOT_LIVE, summaries, trace_tags, traces
from tracegrade.collector.text_search import keys_with_words
from tracegrade.store.times import Bounds, TimeRange, overlap

# So many are sorted in less time than it takes to look for them in an index that is in order.
_FEW = 2000
_FEW_WITHOUT_TIMES = 500  # the time of each has to be looked up
_REACH = (
    select(trace_tags.c.start_time)
    .where(trace_tags.c.tag == bindparam("tag"), trace_tags.c.start_time.between(bindparam("low"), bindparam("high")))
    .order_by(trace_tags.c.start_time.desc())
    .offset(bindparam("few"))
    .limit(1)
)


class TraceQuery(NamedTuple):
    select: Select[*tuple[Any, ...]]
    key: ColumnElement[int]
    order: list[ColumnElement[int]]


def trace_query(
    connection: Connection,
    wanted: TraceFilter,
    period: TimeRange,
    origin: str | None = None,
    index: FromClause = summaries,
    is_newest_first: bool = True,
) -> TraceQuery:
    """Their keys. `index` has `start_time` and `trace_key`, and is walked if nothing narrower is at hand."""
    leading: list[int] = []
    few = None
    of_origin = select(traces.c.key).where(traces.c.origin == origin, *([] if origin == "live" else [NOT_LIVE]))
    if wanted.words and _are_few(connection, with_words := keys_with_words(connection, wanted.words)):
        few, wanted = with_words, wanted.model_copy(update={"q": None})
    elif origin and _are_few(connection, of_origin):
        few, origin = of_origin, None
    elif tags := wanted.tags():
        rarest = rarest_tag(connection, tags, period.bounds())
        if is_newest_first or _reach(connection, rarest, period.bounds()) < 0:
            leading, index = [rarest], trace_tags
    key = index.c.trace_key
    query = select(key).where(
        *(trace_tags.c.tag == tag for tag in leading),
        *([] if few is None else [key.in_(few)]),
        *period.covers(index.c.start_time),
        *wanted.conditions(connection, index, already_met=leading),
        *([of_origin.where(traces.c.key == key).exists()] if origin else []),
    )
    return TraceQuery(query, key, [index.c.start_time, key])


def rarest_tag(connection: Connection, tags: Sequence[int], bounds: Bounds) -> int:
    """Judged by the newest traces of each, since counting them all would take as long as the search."""
    return tags[0] if len(tags) == 1 else min(tags, key=lambda tag: _reach(connection, tag, bounds))


def _reach(connection: Connection, tag: int, bounds: Bounds) -> int:
    """The time back to which the newest few traces with the tag reach, or -1 if there are no more than those."""
    low, high = overlap(bounds)
    reach: int | None = connection.scalar(_REACH, {"tag": tag, "low": low, "high": high, "few": _FEW})
    return -1 if reach is None else reach


def _are_few(connection: Connection, keys: Select[*tuple[Any, ...]]) -> bool:
    return connection.scalar(keys.offset(_FEW_WITHOUT_TIMES).limit(1)) is None
