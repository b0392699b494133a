"""The tables of webhooks and their deliveries."""

from typing import Any

from sqlalchemy import JSON, BigInteger, Column, ForeignKey, Index, Integer, Table, Text

from tracegrade.store.columns import AnyText, Key, metadata


def endpoint_columns() -> list[Column[Any]]:
    return [
        Column("id", Key, primary_key=True),
        Column("name", AnyText, nullable=False, unique=True),
        Column("settings", JSON, nullable=False),
        Column("sealed", Text, nullable=False),
        Column("host", Text, nullable=False),
        Column("header_names", JSON, nullable=False),
        Column("leased_until", BigInteger, nullable=False, default=0),
        Column("wait_until", BigInteger, nullable=False, default=0),
    ]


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
