"""Whole-word search of inputs and outputs: FTS5 on SQLite, a tsvector index on PostgreSQL."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, case, column, false, func, literal_column, select, table

from tracegrade.collector.tables import trace_texts
from tracegrade.store.bulk import delete_where_in, insert_rows, one_of

_FTS = table("trace_words", column("rowid"), column("input"), column("output"), column("trace_words"))
_MAX_WORDS = 32
_SMALLEST_SLICE = 50_000
_MOST_SLICES = 16
_LAST_KEY = select(func.max(trace_texts.c.trace_key))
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


def keys_with_words(connection: Connection, query: str) -> Select[*tuple[Any, ...]]:
    """The traces whose input or output holds every word of `query`. Nothing in `query` is an operator."""
    words = _WORD.findall(query)[:_MAX_WORDS]
    if connection.dialect.name == "sqlite":
        phrases = " ".join(f'"{word}"' for word in words)
        return select(_FTS.c.rowid).where(_FTS.c.trace_words.match(phrases) if words else false())
    indexed = func.trace_words(trace_texts.c.input, trace_texts.c.output)
    wanted = func.plainto_tsquery(literal_column("'simple'"), " ".join(words))
    return select(trace_texts.c.trace_key).where(indexed.bool_op("@@")(wanted))


def has_words(connection: Connection, key: ColumnElement[int], query: str) -> ColumnElement[bool]:
    """For traces that are taken in some other order, and mostly lie close together."""
    matches = keys_with_words(connection, query)
    if connection.dialect.name != "sqlite":
        return key.in_(matches)
    # Asking about one trace costs as much as reading 2,000 matches. SQLite reads a slice when it first needs it.
    last_key = connection.scalar(_LAST_KEY) or 0
    size = max(_SMALLEST_SLICE, last_key // _MOST_SLICES + 1)
    slices = [
        (key < low + size, key.in_(matches.where(_FTS.c.rowid >= low, _FTS.c.rowid < low + size)))
        for low in range(0, last_key + 1, size)
    ]
    return case(*slices, else_=false())
