"""The tables of monitors, what they use and what they produce."""

from typing import Any

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text, text

from tracegrade.collector.tables import trace_key
from tracegrade.store.columns import AnyText, Key, metadata


def _monitor_id(**options: Any) -> Column[int]:
    return Column("monitor_id", Key, ForeignKey("monitors.id", ondelete="CASCADE"), nullable=False, **options)


providers = Table(
    "providers",
    metadata,
    Column("name", AnyText, primary_key=True),
    Column("settings", JSON, nullable=False),
    Column("secrets", JSON, nullable=False),
)

custom_evaluators = Table(
    "custom_evaluators",
    metadata,
    Column("name", AnyText, primary_key=True),
    Column("version", Integer, nullable=False),
    Column("definition", JSON, nullable=False),
)

monitors = Table(
    "monitors",
    metadata,
    Column("id", Key, primary_key=True),
    Column("name", AnyText, nullable=False, unique=True),
    Column("definition", JSON, nullable=False),
    Column("version", Integer, nullable=False),  # rises with each edit, pause and resume
    Column("paused", Boolean, nullable=False),
    Column("boundary_key", BigInteger, nullable=False),  # the last trace received before it was made
    Column("cursor", BigInteger),  # the last settle number handed to a run; null while it follows no new ones
    Column("created_at", BigInteger, nullable=False),
    sqlite_autoincrement=True,
)

# A run takes the traces with settle numbers in (from_seq, to_seq], and has done those up to its cursor.
runs = Table(
    "runs",
    metadata,
    Column("id", Key, primary_key=True),
    _monitor_id(),
    Column("trigger", Text, nullable=False),
    Column("from_seq", BigInteger, nullable=False),
    Column("to_seq", BigInteger),  # null until every trace that a past monitor waits for has settled
    Column("cursor", BigInteger, nullable=False),
    Column("reading", Boolean, nullable=False),  # it has traces left to read
    Column("cancelled", Boolean, nullable=False),
    Column("traces_total", BigInteger),
    Column("traces_read", BigInteger, nullable=False),
    Column("counts", JSON, nullable=False),  # results, by "status:reason"
    Column("created_at", BigInteger, nullable=False),
    Column("started_at", BigInteger),
    Column("updated_at", BigInteger, nullable=False),
    Index(None, "monitor_id", "id"),
    Index(None, "reading"),
    sqlite_autoincrement=True,
)

results = Table(
    "results",
    metadata,
    Column("id", Key, primary_key=True),
    _monitor_id(),
    trace_key(),
    Column("run_id", BigInteger, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("start_time", BigInteger, nullable=False),
    Column("evaluator", AnyText, nullable=False),
    Column("status", Text, nullable=False),
    Column("score", Double),
    Column("passed", Boolean),
    Column("reason", AnyText),
    Column("agent", AnyText),
    Column("model", AnyText),
    Column("version", AnyText),
    Column("environment", AnyText),
    Column("evaluator_version", Integer, nullable=False),
    Column("level", Text, nullable=False),
    Column("span_id", Text),
    Column("target", AnyText),
    Column("created_at", BigInteger, nullable=False),
    Column("params", Text, nullable=False),  # JSON
    Column("explanation", AnyText, nullable=False),
    Column("prompt", AnyText),
    Column("reply", AnyText),
    Index(None, "trace_key", "monitor_id"),
    Index(None, "monitor_id", "start_time", "id"),
    # Failures, skips and errors are the few among many, and what people look for.
    Index(
        "ix_results_not_passed",
        *("monitor_id", "start_time", "id", "status", "reason", "passed"),
        sqlite_where=text("passed IS NOT true"),
        postgresql_where=text("passed IS NOT true"),
    ),
)

# Running totals of `results`, by the minute and by the hour, so that no summary has to scan them.
result_totals = Table(
    "result_totals",
    metadata,
    _monitor_id(primary_key=True),
    Column("grain", Integer, primary_key=True),  # seconds
    Column("start_time", BigInteger, primary_key=True),
    Column("group_key", BigInteger, primary_key=True),  # a hash of the next seven columns
    Column("evaluator", AnyText, nullable=False),
    Column("status", Text, nullable=False),
    Column("reason", AnyText),
    Column("agent", AnyText),
    Column("model", AnyText),
    Column("version", AnyText),
    Column("environment", AnyText),
    Column("results", BigInteger, nullable=False),
    Column("passes", BigInteger, nullable=False),
    Column("score_sum", BigInteger, nullable=False),  # in billionths, so that taking a score back is exact
    sqlite_with_rowid=False,
)

trace_scores = Table(
    "trace_scores",
    metadata,
    trace_key(primary_key=True),
    Column("start_time", BigInteger, nullable=False),
    Column("score", Double, nullable=False),
    Column("passed", Boolean, nullable=False),
    Index(None, "start_time", "trace_key", "score", "passed"),
)

# One row for each judge that owes a trace its results.
pending_judgements = Table(
    "pending_judgements",
    metadata,
    Column("id", Key, primary_key=True),
    _monitor_id(),
    trace_key(index=True),
    Column("run_id", BigInteger, nullable=False),
    Column("evaluator", AnyText, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("start_time", BigInteger, nullable=False),
    Column("attempts", Integer, nullable=False),  # above 0, errors are stored and it waits for another try
    Column("due_at", BigInteger, nullable=False),
    Index(None, "monitor_id", "evaluator", "start_time", "due_at"),
    Index(None, "run_id", "attempts", "trace_key"),
    sqlite_autoincrement=True,
)
