"""The tables of monitors, what they use and what they produce."""

from enum import IntEnum
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    text,
)

from tracegrade.collector.tables import trace_key
from tracegrade.store.columns import AnyText, Key, metadata

USAGE_COLUMNS = ("calls", "input_tokens", "output_tokens", "cost", "unpriced_calls")  # cost in billionths of a dollar


class Stage(IntEnum):
    """Why a judgement is pending. After NEW, its errors are stored, and nobody waits for it."""

    NEW = 0
    HELD = 1  # it was not asked, since its provider was down
    FAILED = 2
    OVER_BUDGET = 3


def _by_conversation(table: str) -> Index:
    only = text("conversation IS NOT NULL")
    return Index(f"ix_{table}_conversation", "conversation", "monitor_id", sqlite_where=only, postgresql_where=only)


def _monitor_id(**options: Any) -> Column[int]:
    return Column("monitor_id", Key, ForeignKey("monitors.id", ondelete="CASCADE"), nullable=False, **options)


providers = Table(
    "providers",
    metadata,
    Column("name", AnyText, primary_key=True),
    Column("settings", JSON, nullable=False),
    Column("secrets", JSON, nullable=False),  # `sealed`, and in the clear only the names of its `fields` and `headers`
)

provider_health = Table(
    "provider_health",
    metadata,
    Column("provider", AnyText, primary_key=True),
    Column("free_at", BigInteger, nullable=False),
    Column("wait_until", BigInteger, nullable=False),
    Column("resting_until", BigInteger),
    Column("failures", Integer, nullable=False),
    Column("since", BigInteger),
    Column("reason", Text),
    Column("explanation", AnyText),
)

custom_evaluators = Table(
    "custom_evaluators",
    metadata,
    Column("name", AnyText, primary_key=True),
    Column("version", Integer, nullable=False),
    Column("definition", JSON, nullable=False),
)

evaluator_versions = Table(
    "evaluator_versions",
    metadata,
    Column("name", AnyText, primary_key=True),
    Column("version", Integer, primary_key=True),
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
    Column("bypass_cache", Boolean, nullable=False),
    *(Column(name, BigInteger, nullable=False, default=0) for name in USAGE_COLUMNS),
    Index(None, "monitor_id", "id"),
    Index(None, "reading"),
    sqlite_autoincrement=True,
)

# The words of a partial index, which SQLite uses only for a query that repeats them.
NOT_PASSED = text("results.passed IS NOT true")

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
    Column("conversation", BigInteger),  # of a session-level result, which its latest turn holds
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("cost_usd", Double),
    Column("cached", Boolean),
    _by_conversation("results"),
    Index(None, "trace_key", "monitor_id"),
    Index(None, "monitor_id", "start_time", "id"),
    # Failures, skips and errors are the few among many, and what people look for.
    Index(
        "ix_results_not_passed",
        *("monitor_id", "start_time", "id", "status", "reason", "passed"),
        sqlite_where=NOT_PASSED,
        postgresql_where=NOT_PASSED,
    ),
)

# Running totals of `results`, by the minute, the hour and the day, so that no summary has to scan them.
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
    Index("ix_trace_scores_worst", text("(-score)"), "start_time", "trace_key"),
)

# One row for each queued check that owes a trace or a conversation its results.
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
    Column("attempts", Integer, nullable=False),  # in which a call was made, and failed
    Column("due_at", BigInteger, nullable=False),
    Column("conversation", BigInteger),
    Column("stage", Integer, nullable=False),
    Index("ix_pending_judgements_queue", "monitor_id", "evaluator", "stage", "start_time", "due_at"),
    Index(None, "run_id", "stage", "trace_key"),
    _by_conversation("pending_judgements"),
    sqlite_autoincrement=True,
)

# What a monitor's judges used on one UTC day. `charged` is what counts against the budget, reservations included.
spending = Table(
    "spending",
    metadata,
    _monitor_id(primary_key=True),
    Column("day", Integer, primary_key=True),
    *(Column(name, BigInteger, nullable=False) for name in ("charged_cost", "charged_calls", *USAGE_COLUMNS)),
    Column("refused_at", BigInteger),
)

verdicts = Table(
    "verdicts",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    trace_key(index=True),
    Column("run_id", BigInteger, nullable=False),
    Column("hit_output_limit", Boolean, nullable=False),
    Column("reply", AnyText, nullable=False),
)
