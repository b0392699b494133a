"""Feedback as it was posted, and the trace that it has found."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, ForeignKey, Index, LargeBinary, Table, Text, text

from tracegrade.store.columns import AnyText, Key, metadata

_UNATTACHED = text("trace_key IS NULL")

feedback = Table(
    "feedback",
    metadata,
    Column("id", Key, primary_key=True),
    Column("monitor_id", Key, ForeignKey("monitors.id", ondelete="CASCADE"), nullable=False),
    Column("subject", BigInteger, nullable=False),  # the tag of its trace id or session id
    Column("identity", LargeBinary, nullable=False),  # a hash of all that makes two posts the same one
    Column("name", AnyText, nullable=False),
    Column("score", Double, nullable=False),
    Column("passed", Boolean, nullable=False),
    Column("posted", JSON, nullable=False),
    Column("posted_at", BigInteger, nullable=False),
    Column("state", Text, nullable=False),
    Column("trace_key", Key, ForeignKey("traces.key", ondelete="CASCADE")),
    Column("start_time", BigInteger),
    Column("conversation", BigInteger),
    Index(None, "subject", "identity", unique=True),
    Index(None, "trace_key", "posted_at"),  # SQLite prefers this one for the unattached too
    Index(None, "name", "start_time", "trace_key"),
    Index("ix_feedback_unattached", "posted_at", "id", sqlite_where=_UNATTACHED, postgresql_where=_UNATTACHED),
    sqlite_autoincrement=True,
)
