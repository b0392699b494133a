"""The one way in which results change. It keeps the totals, the exports and each trace's score in step."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from sqlalchemy import Connection, select

from tracegrade.collector.tables import summaries
from tracegrade.monitors.exports.counts import add_to_counts
from tracegrade.monitors.exports.outbox import enqueue_results
from tracegrade.monitors.result import ResultRow
from tracegrade.monitors.tables import results, trace_scores
from tracegrade.monitors.totals import GROUP_COLUMNS, add_to_totals
from tracegrade.store.bulk import delete_where_in, insert_rows, one_of

_COUNTED = (
    "id",
    "monitor_id",
    "trace_key",
    "run_id",
    "revision",
    "start_time",
    "span_id",
    "score",
    "passed",
    "conversation",
)


def lock_revisions(connection: Connection, keys: Collection[int]) -> dict[int, int]:
    """Each trace's current revision, which then cannot change until the transaction ends."""
    query = select(summaries.c.trace_key, summaries.c.revision).where(one_of(summaries.c.trace_key, keys))
    rows = connection.execute(query.order_by(summaries.c.trace_key).with_for_update(key_share=True))
    return dict(rows.all())


def replace_results(
    connection: Connection,
    monitor_id: int,
    new: Mapping[int, Sequence[ResultRow]],
    keeps: Callable[[Any], bool] = lambda _row: False,
) -> list[Any]:
    """On each trace in `new`, put those rows in place of the monitor's that `keeps` does not spare. Returns the old.

    The caller holds the locks of the monitor and of `lock_revisions`.
    """
    columns = [results.c[name] for name in (*_COUNTED, *GROUP_COLUMNS)]
    stored = connection.execute(select(*columns).where(one_of(results.c.trace_key, new))).all()
    removed = {row.id: row for row in stored if row.monitor_id == monitor_id and not keeps(row)}
    added = [row for rows in new.values() for row in rows]
    delete_where_in(connection, results.c.id, removed)
    insert_rows(connection, results, added, columns=ResultRow._fields)
    add_to_totals(connection, monitor_id, added, removed.values())
    add_to_counts(connection, monitor_id, added, removed.values())
    enqueue_results(connection, monitor_id, added)

    by_trace: dict[int, list[Any]] = defaultdict(list)
    standing: list[Any] = [*(row for row in stored if row.id not in removed), *added]
    for row in standing:
        by_trace[row.trace_key].append(row)
    overall = [(key, rows[-1].start_time, *overall_score(rows)) for key, rows in by_trace.items()]
    delete_where_in(connection, trace_scores.c.trace_key, {row.trace_key for row in stored})
    insert_rows(connection, trace_scores, [row for row in overall if row[2] is not None])
    return list(removed.values())


def overall_score(rows: Iterable[Any]) -> tuple[float, bool] | tuple[None, None]:
    """The mean of the evaluators' means, so that one with many targets, or in many monitors, weighs as any other."""
    scores: dict[str, list[float]] = defaultdict(list)
    passed = True
    for row in rows:
        if row.score is not None:
            scores[row.evaluator].append(row.score)
            passed = passed and row.passed
    return (fmean([fmean(each) for each in scores.values()]), passed) if scores else (None, None)
