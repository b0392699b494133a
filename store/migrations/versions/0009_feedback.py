"""Feedback."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "feedback",
        sa.Column("id", key, primary_key=True),
        sa.Column("monitor_id", key, sa.ForeignKey("monitors.id", ondelete="CASCADE"), nullable=False),
        sa.Column("subject", sa.BigInteger(), nullable=False),
        sa.Column("identity", sa.LargeBinary(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("score", sa.Double(), nullable=False),
        sa.Column("passed", sa.Boolean(), nullable=False),
        sa.Column("posted", sa.JSON(), nullable=False),
        sa.Column("posted_at", sa.BigInteger(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("trace_key", key, sa.ForeignKey("traces.key", ondelete="CASCADE")),
        sa.Column("start_time", sa.BigInteger()),
        sa.Column("conversation", sa.BigInteger()),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_feedback_subject_identity", "feedback", ["subject", "identity"], unique=True)
    op.create_index("ix_feedback_trace_key_posted_at", "feedback", ["trace_key", "posted_at"])
    op.create_index("ix_feedback_name_start_time_trace_key", "feedback", ["name", "start_time", "trace_key"])
    unattached = sa.text("trace_key IS NULL")
    op.create_index(
        "ix_feedback_unattached", "feedback", ["posted_at", "id"], sqlite_where=unattached, postgresql_where=unattached
    )
