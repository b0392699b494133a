"""How many results each monitor holds."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection

from tracegrade.monitors.exports.tables import result_counts
from tracegrade.store.bulk import insert_rows


def add_to_counts(connection: Connection, monitor_id: int, added: Iterable[Any], removed: Iterable[Any]) -> None:
    changes = Counter((row.evaluator, row.status) for row in added)
    changes.subtract((row.evaluator, row.status) for row in removed)
    insert_rows(
        connection,
        result_counts,
        [(monitor_id, *group, change) for group, change in changes.items() if change],
        on_conflict="(monitor_id, evaluator, status) DO UPDATE SET results = result_counts.results + excluded.results",
    )
