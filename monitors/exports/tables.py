"""The tables of destinations, of what they are owed, and of each monitor's counts."""

from sqlalchemy import BigInteger, Column, ForeignKey, Index, Integer, LargeBinary, Table, Text

from tracegrade.monitors.outbound.columns import endpoint_columns
from tracegrade.store.columns import AnyText, Key, metadata

destinations = Table(
    "destinations",
    metadata,
    *endpoint_columns(),
    *(Column(name, BigInteger, nullable=False, default=0) for name in ("sent", "rejected", "dropped", "failures")),
    Column("last_sent_at", BigInteger),
    Column("error", AnyText),
    sqlite_autoincrement=True,
)

# A row stays until it has been sent. A cursor over `results` would lose some: their ids are used again on SQLite,
# and commit out of order on PostgreSQL.
outbox = Table(
    "outbox",
    metadata,
    Column("id", Key, primary_key=True),
    Column("destination_id", Key, ForeignKey("destinations.id", ondelete="CASCADE"), nullable=False),
    Column("events", Integer, nullable=False),
    Column("payload", LargeBinary, nullable=False),  # that many results, as compressed MessagePack
    Index(None, "destination_id", "id", "events"),
    sqlite_autoincrement=True,
)

# `result_totals` over all time, so that a scrape does not slow down as the hours add up.
result_counts = Table(
    "result_counts",
    metadata,
    Column("monitor_id", Key, ForeignKey("monitors.id", ondelete="CASCADE"), primary_key=True),
    Column("evaluator", AnyText, primary_key=True),
    Column("status", Text, primary_key=True),
    Column("results", BigInteger, nullable=False),
)
