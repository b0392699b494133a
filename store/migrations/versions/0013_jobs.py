"""Procrastinate's tables, on PostgreSQL, and when a budget last refused a call."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("spending", sa.Column("refused_at", sa.BigInteger()))
    connection = op.get_bind()
    if connection.dialect.name == "postgresql":
        # The schema of the pinned release. A later one needs a revision of its own, from its packaged migrations.
        from procrastinate.schema import SchemaManager

        driver = connection.connection.driver_connection
        assert driver
        driver.execute(SchemaManager.get_schema())
