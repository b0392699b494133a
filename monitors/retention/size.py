"""Which traces must go for the store to fit its size.

The line is drawn once, from the live rows of one moment. Deleting until the store looked small enough would never
end on PostgreSQL, where dead rows keep their room.
"""

from collections import Counter
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from tracegrade.collector.tables import summaries, trace_tags, traces
from tracegrade.store.bulk import one_of
from tracegrade.store.sizes import occupied_bytes, row_bytes, row_overhead, table_bytes

_SAMPLE = 2000
_LEAST_SHARE = 0.1  # of the limit, which traces may take however large the rest is
_MOST_UNEXPLAINED = 3  # times the estimate, that SQLite's pages are believed to hold of traces
_PACKED_TAG_BYTES = 9
_TAG_BYTES = 24


class Excess(NamedTuple):
    up_to_key: int  # 0 if everything fits
    is_crowded: bool = False  # what is not traces leaves them too little


def excess_over(connection: Connection, limit: int) -> Excess:
    if (occupied := occupied_bytes(connection)) <= limit:
        return Excess(0)
    tables = traces.metadata.tables.values()
    rest = sum(table_bytes(connection, table) for table in tables if table is not traces and "trace_key" not in table.c)
    room = max(limit - rest, limit * _LEAST_SHARE)
    first, last = (connection.scalar(select(end(traces.c.key))) or 0 for end in (func.min, func.max))
    stride = (last - first) // _SAMPLE + 1
    sample = range(last, first - 1, -stride)
    weights = [size * stride for size in _sizes(connection, sample)]
    if connection.dialect.name == "sqlite" and any(weights):
        room /= min(max((occupied - rest) / sum(weights), 1 / _MOST_UNEXPLAINED), _MOST_UNEXPLAINED)
    is_crowded = rest > limit * (1 - _LEAST_SHARE)
    for key, weight in zip(sample, weights, strict=True):
        if weight > room:
            return Excess(min(key - int(stride * room / weight), last - 1), is_crowded)
        room -= weight
    return Excess(0, is_crowded)


def _sizes(connection: Connection, keys: range) -> list[int]:
    """The bytes of each trace in every table. A key that has no trace has none."""
    sizes: Counter[int] = Counter()
    for table in traces.metadata.tables.values():
        key = traces.c.key if table is traces else table.c.get("trace_key")
        if key is not None and table is not trace_tags:
            size = row_bytes(connection, table)
            if table is summaries:
                of_a_tag = _TAG_BYTES + row_overhead(connection, trace_tags)
                size += func.length(summaries.c.tags) // _PACKED_TAG_BYTES * of_a_tag
            found = connection.execute(select(key, func.sum(size)).where(one_of(key, keys)).group_by(key))
            sizes.update({trace_key: int(total) for trace_key, total in found})
    if keys.step == -1 or not sizes:
        return [sizes[key] for key in keys]
    # One huge trace in the sample would be taken for many.
    usual = sorted(sizes.values())[len(sizes) * 99 // 100 - 1]
    return [min(sizes[key], usual) for key in keys]
