"""A worker process: `python -m tracegrade.api.child worker|judge`, with the settings as a line of standard input."""

import asyncio
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable

from tracegrade.api.logs import configure_logging
from tracegrade.api.settings import Settings

_FINISH_SECONDS = 5


def _when_the_server_goes(stop: Callable[[], object]) -> None:
    """The pipe closes when the server stops us, and also when it is killed."""

    def watch() -> None:
        while os.read(sys.stdin.fileno(), 1024):
            pass
        stop()

    threading.Thread(target=watch, daemon=True).start()


def _work(settings: Settings) -> None:
    from tracegrade.monitors.worker import Worker

    stop = threading.Event()
    _when_the_server_goes(stop.set)
    gc.freeze()
    gc.set_threshold(20_000)  # a batch makes many short-lived objects, and next to no cycles
    Worker(settings.database(), settings.loader(), settings.quiet_times()).run(stop)


async def _judge(settings: Settings) -> None:
    from tracegrade.monitors.judging import JudgeWorker

    stop = asyncio.Event()
    loop = asyncio.get_running_loop()
    _when_the_server_goes(lambda: loop.call_soon_threadsafe(stop.set))
    worker = JudgeWorker(settings.database(), settings.loader())
    await worker.run(stop)
    await worker.finish(_FINISH_SECONDS)


def main() -> None:
    # Ctrl-C and a service manager signal the whole group. The server ends us itself, once it has drained.
    for ignored in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ignored, signal.SIG_IGN)
    configure_logging()
    if line := sys.stdin.readline():
        settings = Settings.model_validate_json(line)
        _work(settings) if sys.argv[1] == "worker" else asyncio.run(_judge(settings))


if __name__ == "__main__":
    main()
