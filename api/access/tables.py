"""Keys and sign-ins. Neither table holds anything that a caller could present."""

from sqlalchemy import BigInteger, Column, LargeBinary, Table, Text

from tracegrade.store.columns import AnyText, Key, metadata

# A revoked key keeps its row: a server is open only while this table is empty.
api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Key, primary_key=True),
    Column("name", AnyText, nullable=False),
    Column("role", Text, nullable=False),
    Column("service", AnyText),
    Column("digest", LargeBinary, nullable=False),
    Column("hint", Text, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("last_used_at", BigInteger),
    Column("revoked_at", BigInteger),
    sqlite_autoincrement=True,
)

sign_ins = Table(
    "sign_ins",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("key_id", Key, nullable=False),  # not a foreign key: TRACEGRADE_ADMIN_KEY has no row
    Column("expires_at", BigInteger, nullable=False),
)
