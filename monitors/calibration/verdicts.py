"""What evaluators said of labelled targets, now and before their results were replaced."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, exists, select

from tracegrade.monitors.calibration.sources import came_from
from tracegrade.monitors.calibration.tables import kept_verdicts, labels, result_sources
from tracegrade.monitors.tables import results
from tracegrade.store.bulk import insert_rows, replacing

_KEY = ("label_id", "run_id", "name")
_REPLACE = replacing(kept_verdicts.c.keys()[len(_KEY) :])


def keep_verdicts(connection: Connection, monitor_id: int) -> None:
    """Call it before anything that may replace or remove the monitor's results."""
    _keep(connection, result_sources.c.monitor_id == monitor_id)


def keep_verdicts_on(connection: Connection, label_id: int) -> None:
    _keep(connection, labels.c.id == label_id)


def verdicts_of(connection: Connection, evaluator: str) -> list[Any]:
    """Rows like those of `kept_verdicts`, oldest first."""
    own = labels.c.evaluator == evaluator
    kept = connection.execute(select(kept_verdicts).join(labels).where(own))
    rows = [*kept, *connection.execute(_not_yet_kept(own))]
    return sorted(rows, key=lambda row: (row.created_at, row.run_id))


def _keep(connection: Connection, wanted: ColumnElement[bool]) -> None:
    # The lock keeps a label from being deleted in between, which would fail the whole transaction.
    rows = connection.execute(_not_yet_kept(wanted).with_for_update(read=True, key_share=True, of=labels))
    on_conflict = f"({', '.join(_KEY)}) {_REPLACE}"
    insert_rows(connection, kept_verdicts, list(map(tuple, rows)), on_conflict=on_conflict)


def _not_yet_kept(wanted: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    kept = kept_verdicts.c
    is_kept = exists().where(
        kept.label_id == labels.c.id,
        kept.name == results.c.evaluator,
        *(kept[name] == results.c[name] for name in ("run_id", "created_at", "status")),
    )
    return select(
        labels.c.id.label("label_id"),
        results.c.run_id,
        results.c.evaluator.label("name"),
        results.c.created_at,
        results.c.evaluator_version.label("version"),
        result_sources.c.model,
        *(results.c[name] for name in ("params", "status", "score", "passed", "reason", "explanation")),
    ).where(
        wanted,
        result_sources.c.evaluator == labels.c.evaluator,
        # Each "+ 0" leaves one way to join: from the few labels to the many results, by the index by trace.
        results.c.trace_key == labels.c.trace_key + 0,
        results.c.monitor_id + 0 == result_sources.c.monitor_id + 0,
        came_from(result_sources.c),
        results.c.level == labels.c.level,
        results.c.span_id.is_not_distinct_from(labels.c.span_id),
        ~is_kept,
    )
