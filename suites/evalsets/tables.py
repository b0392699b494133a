"""The tables of evalsets. Nothing here refers to a trace's row, so an evalset outlives its traces."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, ForeignKey, Integer, Table, Text, UniqueConstraint

from tracegrade.store.columns import AnyText, Key, metadata

evalsets = Table(
    "evalsets",
    metadata,
    Column("key", Key, primary_key=True),
    Column("name", AnyText, nullable=False, unique=True),
    Column("description", AnyText, nullable=False),
    Column("ballerina", JSON, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
)

evalset_threads = Table(
    "evalset_threads",
    metadata,
    Column("key", Key, primary_key=True),  # rises in the order of the threads
    Column("evalset_key", Key, ForeignKey("evalsets.key", ondelete="CASCADE"), nullable=False),
    Column("id", AnyText, nullable=False),
    Column("reviewed", Boolean, nullable=False),
    Column("turns", Integer, nullable=False),
    Column("size", Integer, nullable=False),
    Column("source_traces", Text, nullable=False),  # ids, with spaces between
    Column("document", Text, nullable=False),  # the rest of the thread, as JSON
    UniqueConstraint("evalset_key", "id"),
)
