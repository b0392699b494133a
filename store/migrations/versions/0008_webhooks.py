"""Webhooks, export destinations, and counts of results for /metrics."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _endpoint_columns() -> list[sa.Column[Any]]:
    return [
        sa.Column("id", _KEY, primary_key=True),
        sa.Column("name", sa.Text(), nullable=False, unique=True),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.Column("sealed", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("header_names", sa.JSON(), nullable=False),
        sa.Column("leased_until", sa.BigInteger(), nullable=False),
        sa.Column("wait_until", sa.BigInteger(), nullable=False),
    ]


def upgrade() -> None:
    op.create_table("webhooks", *_endpoint_columns(), sqlite_autoincrement=True)
    op.create_table(
        "deliveries",
        sa.Column("seq", _KEY, primary_key=True),
        sa.Column("webhook_id", _KEY, sa.ForeignKey("webhooks.id", ondelete="CASCADE"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("alert_id", sa.BigInteger()),
        sa.Column("data", sa.JSON(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("next_try_at", sa.BigInteger()),
        sa.Column("tried_at", sa.BigInteger()),
        sa.Column("status", sa.Integer()),
        sa.Column("error", sa.Text()),
        sa.Index("ix_deliveries_webhook_id_seq", "webhook_id", "seq"),
        sa.Index("ix_deliveries_webhook_id_state_alert_id_seq", "webhook_id", "state", "alert_id", "seq"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "destinations",
        *_endpoint_columns(),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("sent", "rejected", "dropped", "failures")),
        sa.Column("last_sent_at", sa.BigInteger()),
        sa.Column("error", sa.Text()),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "outbox",
        sa.Column("id", _KEY, primary_key=True),
        sa.Column("destination_id", _KEY, sa.ForeignKey("destinations.id", ondelete="CASCADE"), nullable=False),
        sa.Column("events", sa.Integer(), nullable=False),
        sa.Column("payload", sa.LargeBinary(), nullable=False),
        sa.Index("ix_outbox_destination_id_id_events", "destination_id", "id", "events"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "result_counts",
        sa.Column("monitor_id", _KEY, sa.ForeignKey("monitors.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("evaluator", sa.Text(), primary_key=True),
        sa.Column("status", sa.Text(), primary_key=True),
        sa.Column("results", sa.BigInteger(), nullable=False),
    )
    op.execute(
        "INSERT INTO result_counts SELECT monitor_id, evaluator, status, sum(results) FROM result_totals "
        "WHERE grain = 3600 GROUP BY monitor_id, evaluator, status"
    )
