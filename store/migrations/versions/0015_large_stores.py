"""Totals by the day, an index of the traces that are not live, and chunks that PostgreSQL leaves as they are."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

_GROUP = "group_key, evaluator, status, reason, agent, model, version, environment"
_DAY = "start_time - start_time % 86400000000000"


def upgrade() -> None:
    op.execute(
        f"INSERT INTO result_totals (monitor_id, grain, start_time, {_GROUP}, results, passes, score_sum) "
        f"SELECT monitor_id, 86400, {_DAY}, {_GROUP}, sum(results), sum(passes), sum(score_sum) "
        f"FROM result_totals WHERE grain = 3600 GROUP BY monitor_id, {_DAY}, {_GROUP}"
    )
    not_live = sa.text("traces.origin <> 'live'")
    op.create_index("ix_traces_not_live", "traces", ["origin"], sqlite_where=not_live, postgresql_where=not_live)
    if op.get_bind().dialect.name == "postgresql":  # they are compressed already
        op.execute("ALTER TABLE chunks ALTER COLUMN payload SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160)")
