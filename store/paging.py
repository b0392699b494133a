"""Keyset paging: the envelope of every list, and its opaque cursor."""

import base64
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, conint
from pydantic_core import to_json
from sqlalchemy import ColumnElement, Connection, Row, Select, literal, tuple_

from tracegrade.store.columns import MAX_INTEGER
from tracegrade.store.errors import Invalid

Item = TypeVar("Item")
Query = Select[*tuple[Any, ...]]
_STORABLE_INTEGER = conint(ge=0, le=MAX_INTEGER)


class PageRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    limit: int = Field(50, ge=1, le=1000)
    cursor: str | None = Field(None, description="The `next_cursor` of the page before.")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next_cursor: str | None


def fetch_page(
    connection: Connection,
    query: Query | Iterable[Query],
    order: Sequence[ColumnElement[Any]],
    request: PageRequest,
    build: Callable[[Row[*tuple[Any, ...]]], Item],
    *,
    descending: bool = True,
) -> Page[Item]:
    """One page of `query`, or of several whose rows follow each other. The `order` columns must together be unique."""
    beyond = []
    if position := position_of(request, order):
        last = tuple_(*(literal(value, column.type) for value, column in zip(position, order, strict=True)))
        beyond.append(tuple_(*order) < last if descending else tuple_(*order) > last)
    positions = [column.label(f"position_{index}") for index, column in enumerate(order)]
    rows: list[Row[*tuple[Any, ...]]] = []
    for part in [query] if isinstance(query, Select) else query:
        ordered = part.order_by(*(column.desc() if descending else column for column in order))
        room = request.limit + 1 - len(rows)
        rows += connection.execute(ordered.where(*beyond).add_columns(*positions).limit(room)).all()
        if len(rows) > request.limit:
            break
    next_cursor = cursor_at(rows[-2][-len(order) :]) if len(rows) > request.limit else None
    return Page(items=[build(row) for row in rows[: request.limit]], next_cursor=next_cursor)


def position_of(request: PageRequest, order: Sequence[ColumnElement[Any]]) -> tuple[Any, ...]:
    """The values that the last row of the page before had. Empty on the first page."""
    return _decode(request.cursor, [column.type.python_type for column in order]) if request.cursor else ()


def page_by_name(items: Sequence[Item], name: Callable[[Item], str], request: PageRequest) -> Page[Item]:
    """One page of a short list that is not all in the database."""
    after = _decode(request.cursor, [str])[0] if request.cursor else ""
    rest = sorted((item for item in items if name(item) > after), key=name)
    shown = rest[: request.limit]
    return Page(items=shown, next_cursor=cursor_at([name(shown[-1])]) if len(rest) > len(shown) else None)


def cursor_at(position: Sequence[Any]) -> str:
    return base64.urlsafe_b64encode(to_json(list(position))).decode().rstrip("=")


def _decode(cursor: str, types: Sequence[type]) -> tuple[Any, ...]:
    shape: Any = tuple.__class_getitem__(tuple(_STORABLE_INTEGER if type_ is int else type_ for type_ in types))
    try:
        return tuple(TypeAdapter(shape).validate_json(base64.urlsafe_b64decode(cursor + "==")))
    except ValueError:
        raise Invalid("cursor", "Pass the next_cursor of the page before, unchanged.") from None
