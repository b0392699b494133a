"""What drift detection remembers."""

from sqlalchemy import BigInteger, Column, Integer, LargeBinary, Table, Text

from tracegrade.store.columns import AnyText, metadata

# At most one row: the last settle number that every stream has taken in.
drift_cursor = Table(
    "drift_cursor",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("seq", BigInteger, nullable=False),
)

drift_streams = Table(
    "drift_streams",
    metadata,
    Column("key", Text, primary_key=True),  # a hash of the next two
    Column("service", AnyText, nullable=False),
    Column("environment", AnyText),
    Column("revision", BigInteger, nullable=False),
    Column("due_at", BigInteger, index=True),  # when to look again even if nothing arrives
    Column("state", LargeBinary, nullable=False),  # a `Stream`, as compressed MessagePack
)
