"""Running totals of a monitor's results: writing them, and adding them up over any range of time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

from msgspec import Struct
from sqlalchemy import BigInteger, ColumnElement, Connection, case, cast, func, null, select

from tracegrade.collector.tags import tag
from tracegrade.monitors.tables import result_totals, results
from tracegrade.store.bulk import adding, fetch_as, insert_rows
from tracegrade.store.columns import MAX_INTEGER
from tracegrade.store.paging import PageRequest, cursor_at, position_of
from tracegrade.store.times import BUCKET_SECONDS, SECOND, Bounds, overlap, within

GROUP_COLUMNS = ("evaluator", "status", "reason", "agent", "model", "version", "environment")
SCORE_UNITS = 1_000_000_000

_GRAINS = sorted(BUCKET_SECONDS.values(), reverse=True)
_AMOUNTS = ("results", "passes", "score_sum")
_ADD = adding(result_totals, _AMOUNTS)
_group_of = attrgetter(*GROUP_COLUMNS)

_Slot = tuple[int, int, tuple[Any, ...]]  # grain, start and group
_Amounts = tuple[int, int, int]
_Change = tuple[_Slot, _Amounts]


class Total(Struct, array_like=True, gc=False):
    """After the amounts, a field is None unless the totals were asked for by it."""

    results: int
    passes: int
    score_sum: int
    bucket: Any
    evaluator: Any
    status: Any
    reason: str | None
    agent: str | None
    model: str | None
    version: str | None
    environment: str | None


def add_to_totals(connection: Connection, monitor_id: int, added: Iterable[Any], removed: Iterable[Any]) -> None:
    finer = [
        (
            (0, row.start_time, _group_of(row)),
            (sign, sign if row.passed else 0, sign * round((row.score or 0) * SCORE_UNITS)),
        )
        for sign, rows in ((1, added), (-1, removed))
        for row in rows
    ]
    changes: list[Any] = []
    for grain in reversed(_GRAINS):
        finer = _rolled_up(finer, grain)
        changes += finer
    insert_rows(
        connection,
        result_totals,
        [
            (monitor_id, grain, start, tag("group", repr(group)), *group, *amounts)
            for (grain, start, group), amounts in changes
            if any(amounts)
        ],
        on_conflict=f"(monitor_id, grain, start_time, group_key) {_ADD}",
        are_distinct=True,
    )


def _rolled_up(changes: Iterable[_Change], grain: int) -> list[_Change]:
    sums: dict[_Slot, _Amounts] = {}
    for (_, start, group), (count, passes, units) in changes:
        slot = grain, _floor(start, grain), group
        so_far = sums.get(slot, (0, 0, 0))
        sums[slot] = so_far[0] + count, so_far[1] + passes, so_far[2] + units
    return list(sums.items())


def sum_totals(
    connection: Connection,
    monitor_id: int,
    bounds: Bounds,
    by: Sequence[str],
    bucket_seconds: int | None = None,
) -> Iterator[Total]:
    """The same group may come more than once."""
    grains = [grain for grain in _GRAINS if grain <= (bucket_seconds or grain)]
    for grain, low, high in _pieces(*bounds, grains):
        table = results if grain is None else result_totals
        amounts: list[Any] = (
            [func.sum(table.c[name]) for name in _AMOUNTS]
            if grain
            else [
                func.count(),
                func.sum(case((results.c.passed, 1), else_=0)),
                func.coalesce(func.sum(func.round(results.c.score * SCORE_UNITS)), 0),
            ]
        )
        start = table.c.start_time
        groups: dict[str, Any] = {name: table.c[name] for name in by}
        if bucket_seconds:
            bucket = start - start % cast(bucket_seconds * SECOND, BigInteger)
            groups = {"bucket": bucket.label("bucket")} | groups
        query = (
            select(
                *(cast(amount, BigInteger) for amount in amounts),
                *(groups.get(name, null()) for name in ("bucket", *GROUP_COLUMNS)),
            )
            .where(table.c.monitor_id == monitor_id, *within(start, low, high))
            .where(*([result_totals.c.grain == grain] if grain else []))
            .group_by(*groups.values())
            .having(amounts[0] > 0)
        )
        yield from fetch_as(connection, query, Total)


def counting(monitor_id: int, wanted: Mapping[str, Any]) -> list[ColumnElement[bool]]:
    """The monitor's totals that count a result with these values, of `GROUP_COLUMNS` and `passed`."""
    totals = result_totals.c
    kind = [totals[name] == value for name, value in wanted.items() if name != "passed"]
    if "passed" in wanted:
        kind += [totals.status == "scored", totals.passes > 0 if wanted["passed"] else totals.passes < totals.results]
    return [totals.monitor_id == monitor_id, totals.results > 0, *kind]


def stretches_with(
    connection: Connection, monitor_id: int, wanted: Mapping[str, Any], bounds: tuple[int, int]
) -> Iterator[tuple[int, int]]:
    """Newest first, the parts of the range that may have results with these values, each within one hour."""
    totals = result_totals.c
    starts = select(totals.start_time).where(*counting(monitor_id, wanted))

    def inside(grains: Sequence[int], low: int, high: int) -> Iterator[tuple[int, int]]:
        grain, *finer = grains
        query = starts.where(totals.grain == grain, *within(totals.start_time, _floor(low, grain), high))
        for start in connection.scalars(query.distinct().order_by(totals.start_time.desc())).all():
            stretch = overlap((low, high), (start, start + grain * SECOND))
            yield from inside(finer, *stretch) if finer else [stretch]

    return inside(_GRAINS[:-1], *bounds)


def page_of_buckets(
    connection: Connection, monitor_id: int, bounds: Bounds, grain: int, request: PageRequest
) -> tuple[Bounds, str | None]:
    """The part of the range that a page of buckets with results covers, oldest first, and the next page's cursor."""
    start, size = result_totals.c.start_time, grain * SECOND
    after = [(min(last + size, MAX_INTEGER), None) for last in position_of(request, [start])]
    low, high = overlap(bounds, *after)
    own = (*counting(monitor_id, {}), result_totals.c.grain == grain)
    starts = select(start).where(*own, *within(start, _floor(low, grain), high)).group_by(start).order_by(start)
    match connection.scalars(starts.offset(request.limit - 1).limit(2)).all():
        case [last, _]:
            return (low, last + size), cursor_at([last])
    return (low, high), None


def time_span(connection: Connection, monitor_id: int, bounds: Bounds) -> int:
    """Nanoseconds from the first result in the range to the last."""
    these = (results.c.monitor_id == monitor_id, *within(results.c.start_time, *bounds))
    first, last = (connection.scalar(select(end(results.c.start_time)).where(*these)) for end in (func.min, func.max))
    return (last or 0) - (first or 0)


def _pieces(
    low: int | None, high: int | None, grains: Sequence[int]
) -> Iterator[tuple[int | None, int | None, int | None]]:
    """Cover [low, high) with whole days, then hours, then minutes, and at the very ends (grain None) single results."""
    if low is not None and high is not None and low >= high:
        return
    if not grains:
        yield None, low, high
        return
    grain, *finer = grains
    first = None if low is None else min(-_floor(-low, grain), MAX_INTEGER)
    last = None if high is None else _floor(high, grain)
    if first is not None and last is not None and first >= last:
        yield from _pieces(low, high, finer)
        return
    yield grain, first, last
    if low is not None:
        yield from _pieces(low, first, finer)
    if high is not None:
        yield from _pieces(last, high, finer)


def _floor(time: int, seconds: int) -> int:
    return time - time % (seconds * SECOND)
