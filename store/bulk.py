"""Many rows at the driver's speed. SQLAlchemy's work per row would cost more than the insert itself."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeVar

import msgspec
from sqlalchemy import Column, ColumnElement, Connection, Select, Table, exc, func, literal, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

Row = tuple[Any, ...]
Item = TypeVar("Item")
Group = TypeVar("Group")
Shape = TypeVar("Shape", bound=msgspec.Struct)


def insert_rows(
    connection: Connection,
    table: Table,
    rows: Sequence[Row],
    *,
    columns: Sequence[str] = (),
    on_conflict: str = "",
    are_distinct: bool = False,
) -> None:
    """Insert tuples in the order of `columns` (by default the table's). `on_conflict` is the SQL after those words.

    If no two of the rows conflict with each other, say so: PostgreSQL then takes them in one statement.
    """
    if not rows:
        return
    dialect = connection.dialect
    targets = [table.c[name] for name in columns] or list(table.c)
    into = f"{table.name} ({', '.join(dialect.identifier_preparer.quote(column.name) for column in targets)})"
    ending = f" ON CONFLICT {on_conflict}" if on_conflict else ""
    mark = "?"
    if dialect.name != "sqlite":
        rows, mark = _escaped(connection, targets, rows), "%s"
        types = [column.type.compile(dialect).lower() for column in targets]
        if not on_conflict:
            _copy(connection, f"COPY {into} FROM STDIN BINARY", types, rows)
            return
        if are_distinct:
            arrays = ", ".join(f"%b::{type_}[]" for type_ in types)
            values = tuple(map(list, zip(*rows, strict=True)))
            connection.exec_driver_sql(f"INSERT INTO {into} SELECT * FROM unnest({arrays}){ending}", values)
            return
    connection.exec_driver_sql(f"INSERT INTO {into} VALUES ({', '.join([mark] * len(targets))}){ending}", list(rows))


def replacing(names: Iterable[str]) -> str:
    """For `on_conflict`: the new row's values take the place of the stored ones."""
    return "DO UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in names)


def adding(table: Table, names: Iterable[str]) -> str:
    """For `on_conflict`: the new row's values are added to the stored ones."""
    return "DO UPDATE SET " + ", ".join(f"{name} = {table.name}.{name} + excluded.{name}" for name in names)


def upsert_into(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def fetch_as(connection: Connection, query: Select[*Row], shape: type[Shape]) -> list[Shape]:
    """Rows of text and numbers, in no order, as array-like structs.

    SQLite hands them over as one value. Its driver lets go of the interpreter for each row, and gets it back late
    while another thread is busy.
    """
    if connection.dialect.name != "sqlite":
        return [shape(*row) for row in connection.execute(query).all()]
    packed = select(func.json_group_array(func.json_array(*query.subquery().c)))
    return msgspec.json.decode(connection.execute(packed).scalar_one(), type=list[shape])  # type: ignore[valid-type]


def one_of(column: ColumnElement[int], values: Iterable[int]) -> ColumnElement[bool]:
    """`column IN values`, with the values as one parameter: there is no limit to how many, and no work for each."""
    return _OneOf(column, literal(",".join(map(str, values)))).as_comparison(1, 2)


def delete_where_in(connection: Connection, column: Column[int], values: Collection[int]) -> None:
    if values:
        connection.execute(column.table.delete().where(one_of(column, values)))


def grouped(items: Iterable[Item], key: Callable[[Item], Group]) -> dict[Group, list[Item]]:
    groups: dict[Group, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


class _OneOf(FunctionElement[bool]):
    inherit_cache = True


@compiles(_OneOf)
def _compile_one_of(element: _OneOf, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    if compiler.dialect.name == "sqlite":
        return f"({column} IN (SELECT value FROM json_each('[' || {values} || ']')))"
    return f"({column} = ANY (CAST(string_to_array({values}, ',') AS bigint[])))"


def _escaped(connection: Connection, columns: Sequence[Column[Any] | Any], rows: Sequence[Row]) -> Sequence[Row]:
    types = [column.type.dialect_impl(connection.dialect) for column in columns]
    escapes = [getattr(type_, "process_bind_param", None) for type_ in types]
    if not any(escapes):
        return rows
    values = [
        [escape(value, connection.dialect) for value in column] if escape else column
        for escape, column in zip(escapes, zip(*rows, strict=True), strict=True)
    ]
    return list(zip(*values, strict=True))


def _copy(connection: Connection, statement: str, types: list[str], rows: Sequence[Row]) -> None:
    driver: Any = connection.connection.driver_connection
    try:
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            copy.set_types(types)
            for row in rows:
                copy.write_row(row)
    except driver.OperationalError as error:
        raise exc.OperationalError(statement, None, error) from error
