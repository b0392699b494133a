"""Which traces a suite caused."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("summaries", sa.Column("is_replay", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_table(
        "replay_ids",
        sa.Column("id", sa.LargeBinary(), primary_key=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False, index=True),
    )
