"""The collector's tables. The chunks are the truth; everything from `summaries` down is read from them."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Index, Integer, LargeBinary, Table, Text, text

from tracegrade.store.columns import AnyText, Key, metadata


def trace_key(**options: Any) -> Column[int]:
    return Column("trace_key", Key, ForeignKey("traces.key", ondelete="CASCADE"), nullable=False, **options)


# The words of a partial index, which SQLite uses only for a query that repeats them.
NOT_LIVE = text("traces.origin <> 'live'")

# Keys rise in the order of first arrival and are never used again, so a key also says "received before".
traces = Table(
    "traces",
    metadata,
    Column("key", Key, primary_key=True),
    Column("trace_id", LargeBinary, nullable=False, unique=True),
    Column("origin", Text, nullable=False),
    Column("received_at", BigInteger, nullable=False),
    Column("size", BigInteger, nullable=False),  # of all the chunks offered for it, as `Chunk.size` counts
    Index("ix_traces_not_live", "origin", sqlite_where=NOT_LIVE, postgresql_where=NOT_LIVE),
    sqlite_autoincrement=True,
)

chunks = Table(
    "chunks",
    metadata,
    Column("id", Key, primary_key=True),
    trace_key(index=True),
    Column("is_logs", Boolean, nullable=False),
    Column("payload", LargeBinary, nullable=False),
)

# Traces with chunks that no summary reflects yet.
unread = Table(
    "unread",
    metadata,
    trace_key(primary_key=True),
    Column("size", BigInteger, nullable=False),
    Column("heard_at", BigInteger, nullable=False),
    Column("read_after", BigInteger, nullable=False),
)

# A trace with a summary is in exactly one of the next two tables.
open_traces = Table(
    "open_traces",
    metadata,
    trace_key(primary_key=True),
    Column("whole", Boolean, nullable=False),  # its root and every span's parent are in
    Column("heard_at", BigInteger, nullable=False),
    Index(None, "whole", "heard_at"),
)

settled_traces = Table(
    "settled_traces",
    metadata,
    Column("seq", Key, primary_key=True, autoincrement=False),
    trace_key(unique=True),
)

# One row. Its lock is held until commit, so sequence numbers become visible in order.
settle_counter = Table("settle_counter", metadata, Column("last_seq", BigInteger, nullable=False))

summaries = Table(
    "summaries",
    metadata,
    trace_key(primary_key=True),
    Column("revision", Integer, nullable=False),
    Column("records", Integer, nullable=False),  # distinct spans and log records
    Column("start_time", BigInteger, nullable=False),
    Column("sample", Integer, nullable=False),
    Column("service", AnyText, nullable=False),
    Column("version", AnyText),
    Column("environment", AnyText),
    Column("listing", LargeBinary, nullable=False),  # the rest of a list row, as MessagePack
    Column("tags", LargeBinary, nullable=False),  # its rows in trace_tags, as MessagePack
    Column("conversation", BigInteger),  # a hash of its service, environment and session id
    Column("heard_at", BigInteger, nullable=False),  # when its last new record arrived
    Column("is_replay", Boolean, nullable=False),
    Index(None, "start_time", "trace_key"),
)

# One index for every filter: a tag is the hash of a field and its value. With no index by trace there is no
# foreign key; a trace's rows are found through `summaries.tags`.
trace_tags = Table(
    "trace_tags",
    metadata,
    Column("tag", BigInteger, primary_key=True),
    Column("start_time", BigInteger, primary_key=True),
    Column("trace_key", BigInteger, primary_key=True),
    sqlite_with_rowid=False,
)

trace_texts = Table(
    "trace_texts", metadata, trace_key(primary_key=True), Column("input", AnyText), Column("output", AnyText)
)

# The trace and session ids that suites have lately said they will send.
replay_ids = Table(
    "replay_ids",
    metadata,
    Column("id", LargeBinary, primary_key=True),
    Column("created_at", BigInteger, nullable=False, index=True),
)

services = Table(
    "services",
    metadata,
    Column("name", AnyText, primary_key=True),
    Column("traces", BigInteger, nullable=False),
    Column("spans", BigInteger, nullable=False),
    Column("last_seen", BigInteger, nullable=False),
)

# Running totals of `summaries` without the replays, by the minute, the hour and the day.
traffic = Table(
    "traffic",
    metadata,
    Column("service", AnyText, primary_key=True),
    Column("grain", Integer, primary_key=True),  # seconds
    Column("start_time", BigInteger, primary_key=True),
    Column("is_own", Boolean, primary_key=True),  # whether it ran the top agent. If not, the next two are ""
    Column("version", AnyText, primary_key=True),  # "" if there is none
    Column("environment", AnyText, primary_key=True),
    Column("traces", BigInteger, nullable=False),
    Column("failed", BigInteger, nullable=False),
    Column("first_start", BigInteger, nullable=False),  # taking a trace out does not narrow these two
    Column("last_start", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)
