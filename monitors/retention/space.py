"""Give SQLite's space back, a small step at a time. On PostgreSQL that is autovacuum's work."""

from collections.abc import Iterator

from sqlalchemy import text

from tracegrade.store.database import Database
from tracegrade.store.sizes import pragma

_PAGES = 500
_SPARE_SHARE = 0.05  # of the file, which new traces will soon fill
_MERGE = text("INSERT INTO trace_words (trace_words, rank) VALUES ('merge', :pages)")
_CHANGES = text("SELECT total_changes()")


def purge_text_index(database: Database) -> Iterator[None]:
    """FTS5 holds a deleted word until its segments are merged: https://sqlite.org/fts5.html#the_merge_command"""
    pages = -_PAGES  # the first step takes in every segment
    while True:
        with database.write() as connection:
            before = connection.scalars(_CHANGES).one()
            connection.execute(_MERGE, {"pages": pages})
            if connection.scalars(_CHANGES).one() - before < 2:
                return
        pages = _PAGES
        yield


def shrink_file(database: Database) -> Iterator[None]:
    with database.read() as connection:
        surplus = pragma(connection, "freelist_count") - int(pragma(connection, "page_count") * _SPARE_SHARE)
    for _ in range(0, surplus, _PAGES):
        database.release_pages(_PAGES)
        yield
