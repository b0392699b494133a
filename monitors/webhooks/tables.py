"""The tables of webhooks and their deliveries."""

from sqlalchemy import JSON, BigInteger, Column, ForeignKey, Index, Integer, Table, Text

from tracegrade.monitors.outbound.columns import endpoint_columns
from tracegrade.store.columns import AnyText, Key, metadata

webhooks = Table("webhooks", metadata, *endpoint_columns(), sqlite_autoincrement=True)

deliveries = Table(
    "deliveries",
    metadata,
    Column("seq", Key, primary_key=True),
    Column("webhook_id", Key, ForeignKey("webhooks.id", ondelete="CASCADE"), nullable=False),
    Column("id", AnyText, nullable=False),
    Column("type", Text, nullable=False),
    Column("alert_id", BigInteger),
    Column("data", JSON, nullable=False),  # the alert as it was at the time
    Column("state", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("next_try_at", BigInteger),
    Column("tried_at", BigInteger),
    Column("status", Integer),
    Column("error", AnyText),
    Index(None, "webhook_id", "seq"),
    Index(None, "webhook_id", "state", "alert_id", "seq"),
    sqlite_autoincrement=True,
)
