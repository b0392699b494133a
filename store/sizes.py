"""How much room data takes."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, LargeBinary, Table, cast, func, literal, select, text

_SAMPLED_ROWS = 1000
# What a row takes beside its values, and what it takes in an index.
_OVERHEADS = {"sqlite": (12, 16), "postgresql": (32, 32)}
_ALL_RELATIONS = text(
    "SELECT sum(pg_total_relation_size(oid)) FROM pg_class "
    "WHERE relkind = 'r' AND relnamespace = CAST(current_schema() AS regnamespace)"
)


def occupied_bytes(connection: Connection) -> int:
    """On SQLite, the pages in use. On PostgreSQL it is only an upper bound, since dead rows count."""
    if connection.dialect.name != "sqlite":
        return int(connection.scalar(_ALL_RELATIONS) or 0)
    pages, free, size = (pragma(connection, name) for name in ("page_count", "freelist_count", "page_size"))
    return (pages - free) * size


def pragma(connection: Connection, name: str) -> int:
    return int(connection.exec_driver_sql(f"PRAGMA {name}").scalar_one())


def row_overhead(connection: Connection, table: Table) -> int:
    of_row, of_index = _OVERHEADS[connection.dialect.name]
    return of_row + of_index * (len(table.indexes) + 1)


def row_bytes(connection: Connection, table: Table) -> ColumnElement[Any]:
    """An estimate for each row of the table."""
    is_sqlite = connection.dialect.name == "sqlite"
    sizes = (func.length(cast(each, LargeBinary)) if is_sqlite else func.pg_column_size(each) for each in table.c)
    total: ColumnElement[Any] = literal(row_overhead(connection, table))
    for size in sizes:
        total += func.coalesce(size, 0)
    return total


def table_bytes(connection: Connection, table: Table) -> int:
    """An estimate for its live rows."""
    sample = select(row_bytes(connection, table).label("size")).limit(_SAMPLED_ROWS).subquery()
    mean = connection.scalar(select(func.avg(sample.c.size))) or 0
    return int(mean * connection.scalars(select(func.count()).select_from(table)).one())
