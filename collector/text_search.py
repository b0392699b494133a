"""Whole-word search of inputs and outputs: FTS5 on SQLite, a tsvector index on PostgreSQL."""

import re
from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, Connection, column, func, literal_column, select, table

from tracegrade.collector.tables import trace_texts
from tracegrade.store.bulk import delete_where_in, insert_rows, one_of

_FTS = table("trace_words", column("rowid"), column("input"), column("output"), column("trace_words"))
_MAX_WORDS = 32
_MANY_MATCHES = 20_000
# FTS5 splits by Unicode 6.1, in which these few letters were marks.
_WORD = re.compile(r"[^\W_\u19b0-\u19c0\u19c8\u19c9\u1cf2\u1cf3]+")


def store_texts(
    connection: Connection, texts: Sequence[tuple[int, str | None, str | None]], replaced: Collection[int]
) -> None:
    delete_where_in(connection, trace_texts.c.trace_key, replaced)
    insert_rows(connection, trace_texts, texts)
    if texts and connection.dialect.name == "sqlite":
        # One statement, not a trigger: FTS5 writes a segment for every statement.
        added = select(trace_texts).where(one_of(trace_texts.c.trace_key, [key for key, _, _ in texts]))
        connection.execute(_FTS.insert().from_select(["rowid", "input", "output"], added))


def has_words(connection: Connection, key: ColumnElement[int], query: str) -> ColumnElement[bool]:
    """The trace's input or output holds every word of `query`. Nothing in `query` is an operator."""
    words = _WORD.findall(query)[:_MAX_WORDS]
    if not words:
        return key < 0
    if connection.dialect.name == "sqlite":
        matches = select(_FTS.c.rowid).where(_FTS.c.trace_words.match(" ".join(f'"{word}"' for word in words)))
        # Few matches are fetched and sorted. With many, it is quicker to ask about each trace in turn.
        is_common = connection.scalar(matches.offset(_MANY_MATCHES).limit(1)) is not None
        return matches.where(_FTS.c.rowid == key).exists() if is_common else key.in_(matches)
    indexed = func.trace_words(trace_texts.c.input, trace_texts.c.output)
    wanted = func.plainto_tsquery(literal_column("'simple'"), " ".join(words))
    return key.in_(select(trace_texts.c.trace_key).where(indexed.bool_op("@@")(wanted)))
