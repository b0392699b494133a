"""Conversations, what judges cost, the verdict cache, evaluators' versions, and encrypted keys."""

from hashlib import blake2b

import sqlalchemy as sa
from alembic import context, op
from msgspec import msgpack

revision = "0002"
down_revision = "0001"

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_USAGE = ("calls", "input_tokens", "output_tokens", "cost", "unpriced_calls")
_BATCH = 10_000


def upgrade() -> None:
    _add_conversations()
    _add_stages()
    _add_costs()
    _add_versions()
    _encrypt_keys()


def _add_conversations() -> None:
    op.add_column("summaries", sa.Column("conversation", sa.BigInteger()))
    op.add_column("summaries", sa.Column("heard_at", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("pending_judgements", sa.Column("conversation", sa.BigInteger()))
    op.add_column("results", sa.Column("conversation", sa.BigInteger()))
    only = sa.text("conversation IS NOT NULL")
    for table in ("results", "pending_judgements"):
        op.create_index(
            f"ix_{table}_conversation", table, ["conversation", "monitor_id"], sqlite_where=only, postgresql_where=only
        )

    connection, after = op.get_bind(), 0
    batch = sa.text(
        "SELECT trace_key, service, environment, listing, received_at FROM summaries JOIN traces ON key = trace_key "
        f"WHERE trace_key > :after ORDER BY trace_key LIMIT {_BATCH}"
    )
    update = sa.text("UPDATE summaries SET conversation = :conversation, heard_at = :heard_at WHERE trace_key = :key")
    while rows := connection.execute(batch, {"after": after}).all():
        values = []
        for after, service, environment, listing, received_at in rows:
            session_id = msgpack.decode(listing)[3]
            digest = blake2b(f"{service}\0{environment or ''}\0{session_id}".encode(), digest_size=8).digest()
            conversation = None if session_id is None else int.from_bytes(digest, signed=True)
            values.append({"key": after, "conversation": conversation, "heard_at": received_at})
        connection.execute(update, values)


def _add_stages() -> None:
    op.add_column("pending_judgements", sa.Column("stage", sa.Integer(), nullable=False, server_default="0"))
    op.execute("UPDATE pending_judgements SET stage = 2 WHERE attempts > 0")
    op.drop_index("ix_pending_judgements_monitor_id_evaluator_start_time_due_at")
    op.drop_index("ix_pending_judgements_run_id_attempts_trace_key")
    op.create_index(
        "ix_pending_judgements_queue",
        "pending_judgements",
        ["monitor_id", "evaluator", "stage", "start_time", "due_at"],
    )
    op.create_index(
        "ix_pending_judgements_run_id_stage_trace_key", "pending_judgements", ["run_id", "stage", "trace_key"]
    )


def _add_costs() -> None:
    op.add_column("runs", sa.Column("bypass_cache", sa.Boolean(), nullable=False, server_default=sa.false()))
    for name in _USAGE:
        op.add_column("runs", sa.Column(name, sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("results", sa.Column("input_tokens", sa.BigInteger()))
    op.add_column("results", sa.Column("output_tokens", sa.BigInteger()))
    op.add_column("results", sa.Column("cost_usd", sa.Double()))
    op.add_column("results", sa.Column("cached", sa.Boolean()))
    op.create_table(
        "spending",
        sa.Column("monitor_id", KEY, sa.ForeignKey("monitors.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("day", sa.Integer(), primary_key=True),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("charged_cost", "charged_calls", *_USAGE)),
    )
    op.create_table(
        "verdicts",
        sa.Column("key", sa.LargeBinary(), primary_key=True),
        sa.Column("trace_key", KEY, sa.ForeignKey("traces.key", ondelete="CASCADE"), nullable=False, index=True),
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("hit_output_limit", sa.Boolean(), nullable=False),
        sa.Column("reply", sa.Text(), nullable=False),
    )
    op.create_table(
        "provider_health",
        sa.Column("provider", sa.Text(), primary_key=True),
        sa.Column("free_at", sa.BigInteger(), nullable=False),
        sa.Column("wait_until", sa.BigInteger(), nullable=False),
        sa.Column("resting_until", sa.BigInteger()),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("since", sa.BigInteger()),
        sa.Column("reason", sa.Text()),
        sa.Column("explanation", sa.Text()),
    )


def _add_versions() -> None:
    op.create_table(
        "evaluator_versions",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("version", sa.Integer(), primary_key=True),
        sa.Column("definition", sa.JSON(), nullable=False),
    )
    op.execute("INSERT INTO evaluator_versions SELECT name, version, definition FROM custom_evaluators")


def _encrypt_keys() -> None:
    connection, vault = op.get_bind(), context.config.attributes["vault"]
    providers = sa.table("providers", sa.column("name"), sa.column("settings", sa.JSON), sa.column("secrets", sa.JSON))
    rows = connection.execute(sa.select(providers)).all()
    # Emptied whole, so that no page of the database keeps the keys as they were.
    if connection.dialect.name == "sqlite":
        op.execute("PRAGMA secure_delete = ON")
        op.execute("DELETE FROM providers")
    else:
        op.execute("TRUNCATE providers")
    for name, settings, clear in rows:
        values = {field: value for field, value in clear.items() if value}
        secrets = {
            "sealed": vault.seal(values) if values else None,
            "fields": [*values],
            "headers": [*clear["headers"]],
        }
        connection.execute(providers.insert().values(name=name, settings=settings, secrets=secrets))
