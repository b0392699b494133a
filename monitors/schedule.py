"""When each monitor looks for newly settled traces."""

from datetime import UTC, datetime
from queue import SimpleQueue

from apscheduler.schedulers.background import BackgroundScheduler
from sqlalchemy import Connection, exists, select

from tracegrade.collector.settling import last_settled_seq
from tracegrade.monitors.monitor import monitor_with_id, select_monitors, update_monitor
from tracegrade.monitors.runs import start_next
from tracegrade.monitors.selection import work_between
from tracegrade.monitors.tables import monitors, runs
from tracegrade.store.database import Database
from tracegrade.store.times import SECOND


class Schedule:
    """APScheduler keeps the time. The jobs are rebuilt from the monitors table, which alone outlives a restart."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._versions: dict[int, int] = {}
        self._due: SimpleQueue[int] = SimpleQueue()
        self._scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"coalesce": True, "misfire_grace_time": None})
        self._scheduler.start()

    def due_monitors(self) -> set[int]:
        """The monitors whose time has come since the last call."""
        self._follow_edits()
        return {self._due.get() for _ in range(self._due.qsize())}

    def close(self) -> None:
        self._scheduler.shutdown()

    def _follow_edits(self) -> None:
        with self._database.read() as connection:
            active = connection.execute(select(monitors.c.id, monitors.c.version).where(~monitors.c.paused))
            versions = dict(active.all())
            stale = [
                monitor_id for monitor_id, version in versions.items() if self._versions.get(monitor_id) != version
            ]
            changed = select_monitors(connection, monitors.c.id.in_(stale)) if stale else []
        for monitor_id in self._versions.keys() - versions.keys():
            self._scheduler.remove_job(str(monitor_id))
        for monitor in changed:
            self._scheduler.add_job(
                self._due.put,
                "interval",
                args=[monitor.id],
                id=str(monitor.id),
                seconds=monitor.definition.interval_seconds,
                start_date=datetime.fromtimestamp(monitor.created_at / SECOND, UTC),  # the same beat in every worker
                replace_existing=True,
            )
            self._due.put(monitor.id)  # catch up at once after a restart or a pause
        self._versions = versions


def tick(database: Database, monitor_id: int, now: int, apart: int = 0) -> None:
    """Hand what has settled since the monitor's cursor to a new run. With nothing for it, only the cursor moves.

    A past monitor ticks too, but finds only those of its traces that a late span has changed. Ticks that
    are less than `apart` from each other, and less than half the interval, are one tick that several workers made.
    """
    with database.read() as connection:
        monitor = monitor_with_id(connection, monitor_id)
        head = last_settled_seq(connection)
        if monitor is None or monitor.paused or monitor.is_feedback or monitor.cursor is None or monitor.cursor >= head:
            return
        if connection.scalar(
            select(exists().where(runs.c.reading, runs.c.monitor_id == monitor_id, runs.c.trigger != "rerun"))
        ):
            return
        if apart and _ticked_since(
            connection, monitor_id, now - min(apart, monitor.definition.interval_seconds * SECOND / 2)
        ):
            return
        has_work = connection.scalar(select(work_between(connection, monitor, monitor.cursor, head).exists()))
    with database.write() as connection:
        if monitor_with_id(connection, monitor_id, lock=True) != monitor:
            return
        if has_work:
            start_next(connection, monitor, "schedule", head, now)
        else:
            update_monitor(connection, monitor, cursor=head)


def _ticked_since(connection: Connection, monitor_id: int, time: float) -> bool:
    latest = select(runs.c.trigger, runs.c.created_at).where(runs.c.monitor_id == monitor_id).order_by(runs.c.id.desc())
    run = connection.execute(latest.limit(1)).first()
    return run is not None and run.trigger == "schedule" and run.created_at > time
