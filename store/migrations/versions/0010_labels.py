"""Labels, the verdicts kept beside them, and the sources of results."""

import sqlalchemy as sa
from alembic import op

from tracegrade.store.columns import MAX_INTEGER, AnyText

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "labels",
        sa.Column("id", key, primary_key=True),
        sa.Column("evaluator", sa.Text(), nullable=False),
        sa.Column("place", sa.Text(), nullable=False),
        sa.Column("trace_key", key, sa.ForeignKey("traces.key", ondelete="CASCADE"), nullable=False),
        sa.Column("level", sa.Text(), nullable=False),
        sa.Column("span_id", sa.Text()),
        sa.Column("target", sa.Text()),
        sa.Column("conversation", sa.BigInteger()),
        sa.Column("passed", sa.Boolean(), nullable=False),
        sa.Column("comment", sa.Text()),
        sa.Column("author", sa.Text()),
        sa.Column("labelled_at", sa.BigInteger(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_labels_evaluator_place", "labels", ["evaluator", "place"], unique=True)
    op.create_index("ix_labels_trace_key_evaluator", "labels", ["trace_key", "evaluator"])
    op.create_table(
        "kept_verdicts",
        sa.Column("label_id", key, sa.ForeignKey("labels.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("run_id", sa.BigInteger(), primary_key=True),
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("model", sa.Text()),
        sa.Column("params", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("score", sa.Double()),
        sa.Column("passed", sa.Boolean()),
        sa.Column("reason", sa.Text()),
        sa.Column("explanation", sa.Text(), nullable=False),
    )
    sources = op.create_table(
        "result_sources",
        sa.Column("id", key, primary_key=True),
        sa.Column("monitor_id", key, sa.ForeignKey("monitors.id", ondelete="CASCADE"), nullable=False),
        sa.Column("name", AnyText, nullable=False),
        sa.Column("evaluator", AnyText, nullable=False),
        sa.Column("model", AnyText),
        sa.Column("since", sa.BigInteger(), nullable=False),
        sa.Column("until", sa.BigInteger(), nullable=False),
    )
    op.create_index("ix_result_sources_monitor_id", "result_sources", ["monitor_id"])
    op.bulk_insert(sources, _sources_so_far())


def _sources_so_far() -> list[dict[str, object]]:
    """Nothing says what a monitor's names meant earlier, so they are taken to have meant what they do now."""
    connection = op.get_bind()
    providers = sa.table("providers", sa.column("name"), sa.column("settings", sa.JSON))
    monitors = sa.table("monitors", sa.column("id"), sa.column("definition", sa.JSON))
    models = {name: settings["model"] for name, settings in connection.execute(sa.select(providers))}
    return [
        {
            "monitor_id": monitor_id,
            "name": use["name"],
            "evaluator": use["evaluator"],
            "model": (params["model"] or models.get(params["provider"])) if is_judge else None,
            "since": 0,
            "until": MAX_INTEGER,
        }
        for monitor_id, definition in connection.execute(sa.select(monitors))
        for use in definition["evaluators"]
        for params in [use["params"]]
        for is_judge in [params.keys() >= {"provider", "model", "max_retries"}]
    ]
