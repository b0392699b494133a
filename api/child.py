"""A worker process: `python -m tracegrade.api.child ROLE`, with the settings as a line of standard input."""

import asyncio
import gc
import signal
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from tracegrade.api.lifeline import when_the_parent_goes
from tracegrade.api.logs import configure_logging
from tracegrade.api.memory import tune_for_batches
from tracegrade.api.settings import Settings
from tracegrade.store.database import Database
from tracegrade.store.errors import StorageUnavailable

_FINISH_SECONDS = 5
_LAST_SECONDS = 10
_LINGER_SECONDS = 10
_POLL_SECONDS = 0.1


def _work(settings: Settings) -> None:
    from tracegrade.collector.otlp.signals import MEBIBYTE
    from tracegrade.monitors.exports.sending import EventSender
    from tracegrade.monitors.outbound.threads import sending
    from tracegrade.monitors.retention.upkeep import Retention
    from tracegrade.monitors.webhooks.sending import WebhookSender
    from tracegrade.monitors.worker import Worker

    database, loader, vault = settings.database(), settings.loader(), settings.vault()
    max_bytes = settings.retention_mib and settings.retention_mib * MEBIBYTE
    retention = Retention(settings.retention_days, max_bytes, [_expire_suite_runs])
    worker = Worker(database, loader, settings.quiet_times(), drift=settings.drift, retention=retention)
    webhooks = WebhookSender(database, vault, time.time_ns, settings.public_url)
    with sending(database, [webhooks, EventSender(database, vault, time.time_ns, loader)]):
        if database.is_sqlite:
            worker.run(_ready_for_batches())
        else:
            from tracegrade.monitors.cluster.batches import BatchJobs

            _until_stopped(BatchJobs(database, worker).run)


def _expire_suite_runs(database: Database, before: int) -> bool:
    """Only a worker with an age limit spends memory on the suites' modules."""
    from tracegrade.suites.forgetting import expire_suite_runs

    return expire_suite_runs(database, before)


def _assist(settings: Settings) -> None:
    """Help the worker to read a backlog, and end once there has been none for a while."""
    from tracegrade.collector.indexing import index_batch

    database, loader = settings.database(), settings.loader()
    if not database.is_sqlite:
        from tracegrade.monitors.cluster.batches import BatchJobs
        from tracegrade.monitors.worker import Worker

        jobs = BatchJobs(database, Worker(database, loader, settings.quiet_times(), drift=False))
        _until_stopped(lambda stop: jobs.assist(stop, _LINGER_SECONDS))
        return
    stop, needed_at = _ready_for_batches(), time.monotonic()
    with suppress(StorageUnavailable):  # the worker reports it
        while not stop.is_set() and time.monotonic() - needed_at < _LINGER_SECONDS:
            if index_batch(database, loader, time.time_ns(), assisting=True):
                needed_at = time.monotonic()
            else:
                stop.wait(_POLL_SECONDS)


def _judge(settings: Settings) -> None:
    from tracegrade.monitors.judging.queue import JudgeQueue
    from tracegrade.monitors.judging.worker import JudgeWorker

    sys.setswitchinterval(0.001)  # a reply should not wait long behind the thread that reads traces
    database = settings.database()
    worker = JudgeWorker(database, JudgeQueue(settings.loader(), settings.session_idle_seconds), settings.vault())

    async def judge(stop: asyncio.Event) -> None:
        if database.is_sqlite:
            await worker.run(stop)
        else:
            from tracegrade.monitors.cluster.judgements import JudgementJobs

            await JudgementJobs(database, worker).run(stop)
        await worker.finish(_FINISH_SECONDS)

    _until_stopped(judge)


def _ready_for_batches() -> threading.Event:
    tune_for_batches()
    stop = threading.Event()
    _stop_with_the_parent(stop.set)
    return stop


def _until_stopped(work: Callable[[asyncio.Event], Awaitable[None]]) -> None:
    async def run() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        _stop_with_the_parent(lambda: loop.call_soon_threadsafe(stop.set))
        await work(stop)

    tune_for_batches()
    asyncio.run(run())


def _stop_with_the_parent(stop: Callable[[], object]) -> None:
    def stop_in_time() -> None:
        signal.alarm(_LAST_SECONDS)  # which ends the process: a server that was killed cannot see to that
        stop()

    when_the_parent_goes(stop_in_time)


_ROLES: dict[str, Callable[[Settings], None]] = {
    "worker": _work,
    "assistant": _assist,
    "judge": _judge,
}


def main() -> None:
    gc.disable()
    # Ctrl-C and a service manager signal the whole group. The server ends us itself, once it has drained.
    for ignored in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ignored, signal.SIG_IGN)
    if line := sys.stdin.readline():
        role, settings = sys.argv[1], Settings.model_validate_json(line)
        configure_logging(settings.log_format, role)
        _ROLES[role](settings)


if __name__ == "__main__":
    main()
