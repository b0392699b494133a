"""The records that would otherwise grow without end."""

from sqlalchemy import exists, select

from tracegrade.collector.deletion import BATCH
from tracegrade.monitors.alerts.tables import alerts
from tracegrade.monitors.tables import pending_judgements, runs, spending
from tracegrade.monitors.webhooks.tables import deliveries
from tracegrade.store.database import Database
from tracegrade.store.times import DAY


def expire_logs(database: Database, before: int) -> bool:
    """A batch of each. Returns whether there was any. A monitor keeps its latest run."""
    later = runs.alias("later")
    is_superseded = exists().where(later.c.monitor_id == runs.c.monitor_id, later.c.id > runs.c.id)
    owes = exists().where(pending_judgements.c.run_id == runs.c.id)
    found = False
    for key, is_old in (
        (runs.c.id, (runs.c.updated_at < before) & ~runs.c.reading & is_superseded & ~owes),
        (alerts.c.id, alerts.c.resolved_at < before),
        (deliveries.c.seq, (deliveries.c.created_at < before) & (deliveries.c.state != "pending")),
        (spending.c.day, spending.c.day < before // DAY),
    ):
        with database.read() as connection:
            going = connection.scalars(select(key).where(is_old).limit(BATCH)).all()
        if going:
            found = True
            with database.write() as connection:
                connection.execute(key.table.delete().where(key.in_(going), is_old))
    return found
