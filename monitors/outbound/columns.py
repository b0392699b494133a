"""The columns that every table of endpoints has."""

from typing import Any

from sqlalchemy import JSON, BigInteger, Column, Text

from tracegrade.store.columns import AnyText, Key


def endpoint_columns() -> list[Column[Any]]:
    return [
        Column("id", Key, primary_key=True),
        Column("name", AnyText, nullable=False, unique=True),
        Column("settings", JSON, nullable=False),
        Column("sealed", Text, nullable=False),
        Column("host", Text, nullable=False),
        Column("header_names", JSON, nullable=False),
        Column("leased_until", BigInteger, nullable=False, default=0),
        Column("wait_until", BigInteger, nullable=False, default=0),
    ]
