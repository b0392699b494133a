"""The metadata that every package adds its tables to, and the column types they share."""

from sqlalchemy import BigInteger, Dialect, Integer, MetaData, Text, TypeDecorator

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)

# SQLite makes a primary key the row id only when it is spelt INTEGER.
Key = BigInteger().with_variant(Integer, "sqlite")
MAX_INTEGER = 2**63 - 1

_ESCAPE = "\uffff"  # a noncharacter, so real text almost never needs escaping


class _NulEscapedText(TypeDecorator[str]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace(_ESCAPE, _ESCAPE + "!").replace("\0", _ESCAPE + ".")

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace(_ESCAPE + ".", "\0").replace(_ESCAPE + "!", _ESCAPE)


# Text that may hold U+0000, which PostgreSQL's own text type refuses.
AnyText = Text().with_variant(_NulEscapedText(), "postgresql")
