"""Everything that happens to a stored span without anyone asking, except the judges' calls."""

import logging
import threading
import time
from collections.abc import Callable, Iterable

from sqlalchemy import Connection

from tracegrade.collector.chunk_store import TraceLoader
from tracegrade.collector.indexing import index_batch
from tracegrade.collector.settling import QuietTimes, has_quiet_traces, settle_batch
from tracegrade.monitors.alerts.health import check_health
from tracegrade.monitors.alerts.thresholds import check_thresholds
from tracegrade.monitors.drift.watch import DriftWatch
from tracegrade.monitors.feedback.following import drop_unattached, follow_settled
from tracegrade.monitors.quarantine import Quarantine
from tracegrade.monitors.retention.upkeep import Retention, Upkeep
from tracegrade.monitors.schedule import Schedule, tick
from tracegrade.monitors.scoring import score_batches
from tracegrade.store.database import Database
from tracegrade.store.errors import StorageUnavailable
from tracegrade.store.times import SECOND

_BETWEEN_ALERT_CHECKS = 2 * SECOND
_MOST_BETWEEN_ALERT_CHECKS = 30 * SECOND
_REST_FOR_WORK = 20  # so that hundreds of alert rules take only a twentieth of the worker's time
_SCORING_BATCHES_WHEN_BUSY = 4  # to one of reading, which the assistant can take over
_IDLE_SECONDS = 0.1
_AFTER_A_FAULT_SECONDS = 1

log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self,
        database: Database,
        loader: TraceLoader,
        quiet: QuietTimes,
        clock: Callable[[], int] = time.time_ns,
        *,
        drift: bool = True,
        retention: Retention | None = None,
    ) -> None:
        self._database = database
        self._loader = loader
        self._quiet = quiet
        self._clock = clock
        self._listening_since = clock()
        self._alerts_due_at = 0
        self._quarantine = Quarantine(clock)
        self._drift = DriftWatch(database, loader, quiet.settle_seconds, clock) if drift else None
        self._upkeep = Upkeep(database, retention or Retention(), clock)

    def run(self, stop: threading.Event) -> None:
        schedule = Schedule(self._database)
        try:
            while not stop.is_set():
                try:
                    if not self.step(schedule.due_monitors):
                        stop.wait(_IDLE_SECONDS)
                except StorageUnavailable as error:
                    log.warning("The worker waits for the database: %s", error)
                    stop.wait(_AFTER_A_FAULT_SECONDS)
                    self.listen_afresh()
        finally:
            schedule.close()

    def step(self, due_monitors: Callable[[], Iterable[int]]) -> bool:
        """A little of each kind of work. Returns whether there was any."""
        indexed, settled = self.index(), self.settle()
        self.tick(due_monitors())
        scored = 0
        while scored < (_SCORING_BATCHES_WHEN_BUSY if indexed else 1) and self.score():
            scored += 1
        return any((indexed, settled, scored, self.do_chores()))

    def index(self, lane: int | None = None) -> int | None:
        return self._quarantine.attempt(
            "Reading new spans", index_batch, self._database, self._loader, self._clock(), lane=lane
        )

    def has_quiet_traces(self, connection: Connection) -> bool:
        return has_quiet_traces(connection, self._quiet, self._listening_since, self._clock())

    def settle(self) -> int:
        return settle_batch(self._database, self._quiet, self._listening_since, self._clock())

    def listen_afresh(self) -> None:
        """While the database was unavailable, exports were refused. So that time was not quiet."""
        self._listening_since = self._clock()

    def tick(self, monitor_ids: Iterable[int], apart: int = 0) -> None:
        for monitor_id in monitor_ids:
            self._quarantine.attempt(
                f"A tick of monitor {monitor_id}", tick, self._database, monitor_id, self._clock(), apart
            )

    def score(self, stream: int | None = None) -> int:
        return score_batches(self._database, self._loader, self._quarantine, self._clock(), stream)

    def do_chores(self) -> bool:
        """The small work that one worker at a time is enough for. Returns whether there may be more."""
        database, attempt = self._database, self._quarantine.attempt
        followed = attempt("Attaching feedback", follow_settled, database)
        watched = self._drift and attempt("Looking for drift", self._drift.step)
        tidied = attempt("Applying retention", self._upkeep.step)
        if self._clock() >= self._alerts_due_at:
            attempt("Dropping feedback that has no trace", drop_unattached, database, self._clock())
            self.check_alerts()
        return bool(followed or watched or tidied)

    def check_alerts(self) -> None:
        database, attempt, started = self._database, self._quarantine.attempt, self._clock()
        attempt("Checking thresholds", check_thresholds, database, self._clock())
        attempt("Checking health", check_health, database, self._listening_since, self._clock())
        rest = min(_REST_FOR_WORK * (self._clock() - started), _MOST_BETWEEN_ALERT_CHECKS)
        self._alerts_due_at = self._clock() + max(rest, _BETWEEN_ALERT_CHECKS)
