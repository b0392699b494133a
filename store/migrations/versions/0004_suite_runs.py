"""Suite runs, their trials, and how each case fared."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "suite_runs",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("suite", sa.Text(), nullable=False),
        sa.Column("git_commit", sa.JSON()),
        sa.Column("gates", sa.JSON(), nullable=False),
        sa.Column("is_partial", sa.Boolean(), nullable=False),
        sa.Column("started_at", sa.BigInteger(), nullable=False),
        sa.Column("finished_at", sa.BigInteger()),
        sa.Column("outcome", sa.JSON()),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_suite_runs_suite_id", "suite_runs", ["suite", "id"])
    op.create_table(
        "suite_trials",
        sa.Column("run_id", KEY, sa.ForeignKey("suite_runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("session_id", sa.Text(), primary_key=True),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("plan", sa.LargeBinary(), nullable=False),
        sa.Column("result", sa.LargeBinary()),
    )
    op.create_table(
        "suite_cases",
        sa.Column("run_id", KEY, sa.ForeignKey("suite_runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("thread", sa.Text(), primary_key=True),
        sa.Column("suite", sa.Text(), nullable=False),
        sa.Column("passed", sa.Boolean(), nullable=False),
        sa.Column("changed", sa.Boolean(), nullable=False),
    )
    op.create_index("ix_suite_cases_suite_thread_run_id", "suite_cases", ["suite", "thread", "run_id"])
    op.create_index(
        "ix_suite_cases_changed",
        "suite_cases",
        ["run_id"],
        sqlite_where=sa.text("changed = 1"),
        postgresql_where=sa.text("changed"),
    )
