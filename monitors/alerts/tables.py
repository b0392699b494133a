"""The table of alerts."""

from sqlalchemy import JSON, BigInteger, Column, Index, Table, Text, text

from tracegrade.store.columns import AnyText, Key, metadata

_FIRING = text("resolved_at IS NULL")

alerts = Table(
    "alerts",
    metadata,
    Column("id", Key, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("key", Text, nullable=False),  # what it is about, hashed. One alert with a key can be firing
    Column("service", AnyText),
    Column("environment", AnyText),
    Column("monitor", AnyText),
    Column("subject", AnyText, nullable=False),
    Column("message", AnyText, nullable=False),
    Column("trace_ids", JSON, nullable=False),
    Column("details", JSON, nullable=False),
    Column("fired_at", BigInteger, nullable=False),
    Column("resolved_at", BigInteger),
    Column("resolution", Text),
    Index("ix_alerts_firing", "kind", "key", unique=True, sqlite_where=_FIRING, postgresql_where=_FIRING),
    sqlite_autoincrement=True,
)
