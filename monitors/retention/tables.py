"""The table of recent deletions."""

from sqlalchemy import BigInteger, Column, LargeBinary, Table

from tracegrade.store.columns import Key, metadata

# A row for each batch that was deleted on request, until what refers to its traces has been cleared a second time.
erasures = Table(
    "erasures",
    metadata,
    Column("id", Key, primary_key=True),
    Column("erased_at", BigInteger, nullable=False),
    Column("details", LargeBinary, nullable=False),  # an `Erased`, as MessagePack
    sqlite_autoincrement=True,
)
