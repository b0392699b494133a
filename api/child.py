"""A worker process: `python -m tracegrade.api.child ROLE`, with the settings as a line of standard input."""

import asyncio
import gc
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from tracegrade.api.lifeline import when_the_parent_goes
from tracegrade.api.logs import configure_logging
from tracegrade.api.settings import Settings
from tracegrade.store.errors import StorageUnavailable

_FINISH_SECONDS = 5
_LINGER_SECONDS = 10
_POLL_SECONDS = 0.1


def _work(settings: Settings) -> None:
    from tracegrade.monitors.worker import Worker

    worker = Worker(settings.database(), settings.loader(), settings.quiet_times(), drift=settings.drift)
    worker.run(_ready_for_batches())


def _assist(settings: Settings) -> None:
    """Help the worker to read a backlog, and end once there has been none for a while."""
    from tracegrade.collector.indexing import index_batch

    database, loader, stop = settings.database(), settings.loader(), _ready_for_batches()
    needed_at = time.monotonic()
    with suppress(StorageUnavailable):  # the worker reports it
        while not stop.is_set() and time.monotonic() - needed_at < _LINGER_SECONDS:
            if index_batch(database, loader, time.time_ns(), assisting=True):
                needed_at = time.monotonic()
            else:
                stop.wait(_POLL_SECONDS)


def _ready_for_batches() -> threading.Event:
    gc.freeze()
    gc.set_threshold(20_000)  # a batch makes many short-lived objects, and next to no cycles
    stop = threading.Event()
    when_the_parent_goes(stop.set)
    return stop


async def _judge(settings: Settings) -> None:
    from tracegrade.monitors.judging.queue import JudgeQueue
    from tracegrade.monitors.judging.worker import JudgeWorker

    sys.setswitchinterval(0.001)  # a reply should not wait long behind the thread that reads traces
    gc.set_threshold(20_000)
    stop = asyncio.Event()
    loop = asyncio.get_running_loop()
    when_the_parent_goes(lambda: loop.call_soon_threadsafe(stop.set))
    worker = JudgeWorker(
        settings.database(), JudgeQueue(settings.loader(), settings.session_idle_seconds), settings.vault()
    )
    await worker.run(stop)
    await worker.finish(_FINISH_SECONDS)


_ROLES: dict[str, Callable[[Settings], None]] = {
    "worker": _work,
    "assistant": _assist,
    "judge": lambda settings: asyncio.run(_judge(settings)),
}


def main() -> None:
    # Ctrl-C and a service manager signal the whole group. The server ends us itself, once it has drained.
    for ignored in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ignored, signal.SIG_IGN)
    configure_logging()
    if line := sys.stdin.readline():
        _ROLES[sys.argv[1]](Settings.model_validate_json(line))


if __name__ == "__main__":
    main()
