"""Running totals of a monitor's results: writing them, and adding them up over any range of time."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

from sqlalchemy import BigInteger, Connection, case, cast, func, select

from tracegrade.collector.tags import tag
from tracegrade.monitors.tables import result_totals, results
from tracegrade.store.bulk import adding, insert_rows
from tracegrade.store.columns import MAX_INTEGER
from tracegrade.store.times import SECOND, within

GROUP_COLUMNS = ("evaluator", "status", "reason", "agent", "model", "version", "environment")
SCORE_UNITS = 1_000_000_000

_GRAINS = (3600, 60)
_AMOUNTS = ("results", "passes", "score_sum")
_ADD = adding(result_totals, _AMOUNTS)
_group_of = attrgetter(*GROUP_COLUMNS)


def add_to_totals(connection: Connection, monitor_id: int, added: Iterable[Any], removed: Iterable[Any]) -> None:
    changes: dict[tuple[int, int, tuple[Any, ...]], list[int]] = {}
    for sign, rows in ((1, added), (-1, removed)):
        for row in rows:
            group, units = _group_of(row), round((row.score or 0) * SCORE_UNITS)
            for grain in _GRAINS:
                amounts = changes.setdefault((grain, _floor(row.start_time, grain), group), [0, 0, 0])
                amounts[0] += sign
                amounts[1] += sign if row.passed else 0
                amounts[2] += sign * units
    insert_rows(
        connection,
        result_totals,
        [
            (monitor_id, grain, start, tag("group", repr(group)), *group, *amounts)
            for (grain, start, group), amounts in changes.items()
            if any(amounts)
        ],
        on_conflict=f"(monitor_id, grain, start_time, group_key) {_ADD}",
        are_distinct=True,
    )


def sum_totals(
    connection: Connection,
    monitor_id: int,
    bounds: tuple[int | None, int | None],
    by: Sequence[str],
    bucket_seconds: int | None = None,
) -> Iterator[Any]:
    """Rows of `bucket`, the `by` columns and the three amounts. The same group may come more than once."""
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
        groups: list[Any] = [table.c[name] for name in by]
        if bucket_seconds:
            groups.append(
                (table.c.start_time - table.c.start_time % cast(bucket_seconds * SECOND, BigInteger)).label("bucket")
            )
        yield from connection.execute(
            select(
                *groups, *(cast(amount, BigInteger).label(name) for amount, name in zip(amounts, _AMOUNTS, strict=True))
            )
            .where(table.c.monitor_id == monitor_id, *within(table.c.start_time, low, high))
            .where(*([result_totals.c.grain == grain] if grain else []))
            .group_by(*groups)
            .having(amounts[0] > 0)
        )


def time_span(connection: Connection, monitor_id: int, bounds: tuple[int | None, int | None]) -> int:
    """Nanoseconds from the first result in the range to the last."""
    these = (results.c.monitor_id == monitor_id, *within(results.c.start_time, *bounds))
    first, last = (connection.scalar(select(end(results.c.start_time)).where(*these)) for end in (func.min, func.max))
    return (last or 0) - (first or 0)


def _pieces(
    low: int | None, high: int | None, grains: Sequence[int]
) -> Iterator[tuple[int | None, int | None, int | None]]:
    """Cover [low, high) with whole hours, then whole minutes, and at the very ends (grain None) single results."""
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
