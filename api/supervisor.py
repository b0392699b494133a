"""Keep the worker processes running beside the server. Each has an interpreter lock of its own."""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy import Connection

from tracegrade.api.settings import Settings
from tracegrade.collector.indexing import assistants_share
from tracegrade.monitors.judging.queue import has_pending_judgements
from tracegrade.store.database import Database
from tracegrade.store.errors import StorageUnavailable

_CHECK_SECONDS = 0.25
_RESTART_SECONDS = 1
_STOP_SECONDS = 8
# Each process takes memory, the judges' most of all, so it starts only when there is work for it.
_ROLES: dict[str, Callable[[Connection], object]] = {
    "worker": lambda _connection: True,
    "assistant": lambda connection: assistants_share(connection, time.time_ns()),
    "judge": has_pending_judgements,
}

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._stopping = threading.Event()
        self._start("worker")
        self._thread = threading.Thread(target=self._watch, name="supervisor", daemon=True)
        self._thread.start()

    def is_working(self) -> bool:
        return (worker := self._children.get("worker")) is not None and worker.poll() is None

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()
        for child in self._children.values():
            _close_input(child)
        deadline = time.monotonic() + _STOP_SECONDS
        for child in self._children.values():
            try:
                child.wait(deadline - time.monotonic())
            except subprocess.TimeoutExpired:
                child.kill()
                child.wait()

    def _watch(self) -> None:
        while not self._stopping.wait(_CHECK_SECONDS):
            self._reap()
            with suppress(StorageUnavailable), self._database.read() as connection:
                for role, is_needed in _ROLES.items():
                    if role not in self._children and not self._stopping.is_set() and is_needed(connection):
                        self._start(role)

    def _reap(self) -> None:
        for role, child in list(self._children.items()):
            if child.poll() is not None:
                _close_input(self._children.pop(role))
                if child.returncode:
                    log.error("The %s process ended with code %d.", role, child.returncode)
                    self._stopping.wait(_RESTART_SECONDS)

    def _start(self, role: str) -> None:
        command = [sys.executable, "-P", "-m", "tracegrade.api.child", role]
        child = self._children[role] = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0)
        if child.stdin:  # not an argument: the database URL may hold a password
            child.stdin.write(self._settings.model_dump_json().encode() + b"\n")


def _close_input(child: subprocess.Popen[bytes]) -> None:
    if child.stdin:
        child.stdin.close()
