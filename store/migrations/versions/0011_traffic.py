"""Traffic by service and time, and the worst traces first."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from msgspec import msgpack

from tracegrade.store.columns import AnyText

revision = "0011"
down_revision = "0010"

_SPANS_BY_SERVICE, _ERROR = 2, 5  # places in a summary's listing
_BATCH = 10_000


def upgrade() -> None:
    op.create_index("ix_trace_scores_worst", "trace_scores", [sa.text("(-score)"), "start_time", "trace_key"])
    traffic = op.create_table(
        "traffic",
        sa.Column("service", AnyText, primary_key=True),
        sa.Column("grain", sa.Integer(), primary_key=True),
        sa.Column("start_time", sa.BigInteger(), primary_key=True),
        sa.Column("is_own", sa.Boolean(), primary_key=True),
        sa.Column("version", AnyText, primary_key=True),
        sa.Column("environment", AnyText, primary_key=True),
        sa.Column("traces", sa.BigInteger(), nullable=False),
        sa.Column("failed", sa.BigInteger(), nullable=False),
        sa.Column("first_start", sa.BigInteger(), nullable=False),
        sa.Column("last_start", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
    totals: dict[tuple[Any, ...], tuple[int, int, int, int]] = {}
    connection, after = op.get_bind(), 0
    batch = sa.text(
        "SELECT trace_key, start_time, service, version, environment, listing FROM summaries "
        f"WHERE trace_key > :after AND NOT is_replay ORDER BY trace_key LIMIT {_BATCH}"
    ).columns(service=AnyText, version=AnyText, environment=AnyText)
    while rows := connection.execute(batch, {"after": after}).all():
        after = rows[-1].trace_key
        for _, start, own, version, environment, packed in rows:
            listing = msgpack.decode(packed)
            for service in listing[_SPANS_BY_SERVICE]:
                group = (True, version or "", environment or "") if service == own else (False, "", "")
                for grain in (60, 3600, 86400):
                    key = (service, grain, start - start % (grain * 10**9), *group)
                    count, failed, first, last = totals.get(key) or (0, 0, start, start)
                    totals[key] = count + 1, failed + listing[_ERROR], min(first, start), max(last, start)
    op.bulk_insert(traffic, [dict(zip(traffic.c.keys(), (*key, *totals[key]), strict=True)) for key in totals])
