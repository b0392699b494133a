"""Traces and monitors."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

_TEXT_INDEX = {
    "sqlite": (
        """CREATE VIRTUAL TABLE trace_words USING fts5(
            input, output, content='trace_texts', content_rowid='trace_key',
            detail=none, columnsize=0, tokenize='unicode61 remove_diacritics 0'
        )""",
        """CREATE TRIGGER trace_words_delete AFTER DELETE ON trace_texts BEGIN
            INSERT INTO trace_words (trace_words, rowid, input, output)
            VALUES ('delete', old.trace_key, old.input, old.output);
        END""",
    ),
    # Punctuation becomes spaces first, or the parser would keep a URL or a path as one word. The cost keeps the
    # planner on the index.
    "postgresql": (
        """CREATE FUNCTION trace_words(text, text) RETURNS tsvector LANGUAGE plpgsql IMMUTABLE COST 10000 AS $$ BEGIN
            RETURN strip(to_tsvector(
                'simple', regexp_replace(coalesce($1, '') || ' ' || coalesce($2, ''), '[[:punct:]]+', ' ', 'g')
            ));
        END $$""",
        "CREATE INDEX ix_trace_words ON trace_texts USING gin (trace_words(input, output))",
    ),
}


def upgrade() -> None:
    op.create_table(
        "custom_evaluators",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("definition", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_custom_evaluators"),
    )
    op.create_table(
        "monitors",
        sa.Column("id", KEY, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("definition", sa.JSON(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("boundary_key", sa.BigInteger(), nullable=False),
        sa.Column("cursor", sa.BigInteger(), nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_monitors"),
        sa.UniqueConstraint("name", name="uq_monitors_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "providers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.Column("secrets", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_providers"),
    )
    op.create_table(
        "services",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("traces", sa.BigInteger(), nullable=False),
        sa.Column("spans", sa.BigInteger(), nullable=False),
        sa.Column("last_seen", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_services"),
    )
    op.create_table("settle_counter", sa.Column("last_seq", sa.BigInteger(), nullable=False))
    op.create_table(
        "trace_tags",
        sa.Column("tag", sa.BigInteger(), nullable=False),
        sa.Column("start_time", sa.BigInteger(), nullable=False),
        sa.Column("trace_key", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("tag", "start_time", "trace_key", name="pk_trace_tags"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "traces",
        sa.Column("key", KEY, nullable=False),
        sa.Column("trace_id", sa.LargeBinary(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("received_at", sa.BigInteger(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_traces"),
        sa.UniqueConstraint("trace_id", name="uq_traces_trace_id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "chunks",
        sa.Column("id", KEY, nullable=False),
        sa.Column("trace_key", KEY, nullable=False),
        sa.Column("is_logs", sa.Boolean(), nullable=False),
        sa.Column("payload", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["trace_key"], ["traces.key"], name="fk_chunks_trace_key", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_chunks"),
    )
    op.create_index("ix_chunks_trace_key", "chunks", ["trace_key"], unique=False)
    op.create_table(
        "open_traces",
        sa.Column("trace_key", KEY, nullable=False),
        sa.Column("whole", sa.Boolean(), nullable=False),
        sa.Column("heard_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["trace_key"], ["traces.key"], name="fk_open_traces_trace_key", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("trace_key", name="pk_open_traces"),
    )
    op.create_index("ix_open_traces_whole_heard_at", "open_traces", ["whole", "heard_at"], unique=False)
    op.create_table(
        "pending_judgements",
        sa.Column("id", KEY, nullable=False),
        sa.Column("monitor_id", KEY, nullable=False),
        sa.Column("trace_key", KEY, nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("evaluator", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("start_time", sa.BigInteger(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["monitor_id"], ["monitors.id"], name="fk_pending_judgements_monitor_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["trace_key"], ["traces.key"], name="fk_pending_judgements_trace_key", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_pending_judgements"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "ix_pending_judgements_monitor_id_evaluator_start_time_due_at",
        "pending_judgements",
        ["monitor_id", "evaluator", "start_time", "due_at"],
        unique=False,
    )
    op.create_index(
        "ix_pending_judgements_run_id_attempts_trace_key",
        "pending_judgements",
        ["run_id", "attempts", "trace_key"],
        unique=False,
    )
    op.create_index("ix_pending_judgements_trace_key", "pending_judgements", ["trace_key"], unique=False)
    op.create_table(
        "result_totals",
        sa.Column("monitor_id", KEY, nullable=False),
        sa.Column("grain", sa.Integer(), nullable=False),
        sa.Column("start_time", sa.BigInteger(), nullable=False),
        sa.Column("group_key", sa.BigInteger(), nullable=False),
        sa.Column("evaluator", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("agent", sa.Text(), nullable=True),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("version", sa.Text(), nullable=True),
        sa.Column("environment", sa.Text(), nullable=True),
        sa.Column("results", sa.BigInteger(), nullable=False),
        sa.Column("passes", sa.BigInteger(), nullable=False),
        sa.Column("score_sum", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["monitor_id"], ["monitors.id"], name="fk_result_totals_monitor_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("monitor_id", "grain", "start_time", "group_key", name="pk_result_totals"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "results",
        sa.Column("id", KEY, nullable=False),
        sa.Column("monitor_id", KEY, nullable=False),
        sa.Column("trace_key", KEY, nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("start_time", sa.BigInteger(), nullable=False),
        sa.Column("evaluator", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("score", sa.Double(), nullable=True),
        sa.Column("passed", sa.Boolean(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("agent", sa.Text(), nullable=True),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("version", sa.Text(), nullable=True),
        sa.Column("environment", sa.Text(), nullable=True),
        sa.Column("evaluator_version", sa.Integer(), nullable=False),
        sa.Column("level", sa.Text(), nullable=False),
        sa.Column("span_id", sa.Text(), nullable=True),
        sa.Column("target", sa.Text(), nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("params", sa.Text(), nullable=False),
        sa.Column("explanation", sa.Text(), nullable=False),
        sa.Column("prompt", sa.Text(), nullable=True),
        sa.Column("reply", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["monitor_id"], ["monitors.id"], name="fk_results_monitor_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["trace_key"], ["traces.key"], name="fk_results_trace_key", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_results"),
    )
    op.create_index("ix_results_monitor_id_start_time_id", "results", ["monitor_id", "start_time", "id"], unique=False)
    op.create_index(
        "ix_results_not_passed",
        "results",
        ["monitor_id", "start_time", "id", "status", "reason", "passed"],
        unique=False,
        sqlite_where=sa.text("passed IS NOT true"),
        postgresql_where=sa.text("passed IS NOT true"),
    )
    op.create_index("ix_results_trace_key_monitor_id", "results", ["trace_key", "monitor_id"], unique=False)
    op.create_table(
        "runs",
        sa.Column("id", KEY, nullable=False),
        sa.Column("monitor_id", KEY, nullable=False),
        sa.Column("trigger", sa.Text(), nullable=False),
        sa.Column("from_seq", sa.BigInteger(), nullable=False),
        sa.Column("to_seq", sa.BigInteger(), nullable=True),
        sa.Column("cursor", sa.BigInteger(), nullable=False),
        sa.Column("reading", sa.Boolean(), nullable=False),
        sa.Column("cancelled", sa.Boolean(), nullable=False),
        sa.Column("traces_total", sa.BigInteger(), nullable=True),
        sa.Column("traces_read", sa.BigInteger(), nullable=False),
        sa.Column("counts", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("started_at", sa.BigInteger(), nullable=True),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["monitor_id"], ["monitors.id"], name="fk_runs_monitor_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_runs"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_runs_monitor_id_id", "runs", ["monitor_id", "id"], unique=False)
    op.create_index("ix_runs_reading", "runs", ["reading"], unique=False)
    op.create_table(
        "settled_traces",
        sa.Column("seq", KEY, autoincrement=False, nullable=False),
        sa.Column("trace_key", KEY, nullable=False),
        sa.ForeignKeyConstraint(["trace_key"], ["traces.key"], name="fk_settled_traces_trace_key", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("seq", name="pk_settled_traces"),
        sa.UniqueConstraint("trace_key", name="uq_settled_traces_trace_key"),
    )
    op.create_table(
        "summaries",
        sa.Column("trace_key", KEY, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("records", sa.Integer(), nullable=False),
        sa.Column("start_time", sa.BigInteger(), nullable=False),
        sa.Column("sample", sa.Integer(), nullable=False),
        sa.Column("service", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=True),
        sa.Column("environment", sa.Text(), nullable=True),
        sa.Column("listing", sa.LargeBinary(), nullable=False),
        sa.Column("tags", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["trace_key"], ["traces.key"], name="fk_summaries_trace_key", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("trace_key", name="pk_summaries"),
    )
    op.create_index("ix_summaries_start_time_trace_key", "summaries", ["start_time", "trace_key"], unique=False)
    op.create_table(
        "trace_scores",
        sa.Column("trace_key", KEY, nullable=False),
        sa.Column("start_time", sa.BigInteger(), nullable=False),
        sa.Column("score", sa.Double(), nullable=False),
        sa.Column("passed", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["trace_key"], ["traces.key"], name="fk_trace_scores_trace_key", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("trace_key", name="pk_trace_scores"),
    )
    op.create_index(
        "ix_trace_scores_start_time_trace_key_score_passed",
        "trace_scores",
        ["start_time", "trace_key", "score", "passed"],
        unique=False,
    )
    op.create_table(
        "trace_texts",
        sa.Column("trace_key", KEY, nullable=False),
        sa.Column("input", sa.Text(), nullable=True),
        sa.Column("output", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["trace_key"], ["traces.key"], name="fk_trace_texts_trace_key", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("trace_key", name="pk_trace_texts"),
    )
    op.create_table(
        "unread",
        sa.Column("trace_key", KEY, nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("heard_at", sa.BigInteger(), nullable=False),
        sa.Column("read_after", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["trace_key"], ["traces.key"], name="fk_unread_trace_key", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("trace_key", name="pk_unread"),
    )
    op.execute("INSERT INTO settle_counter VALUES (0)")
    for statement in _TEXT_INDEX[op.get_bind().dialect.name]:
        op.get_bind().exec_driver_sql(statement)
