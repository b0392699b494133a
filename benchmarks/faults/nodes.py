"""A `tracegrade serve` that can be killed, and started again on the same ports."""

import os
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

import httpx
import psutil

from benchmarks.waiting import LOOPBACK, Failure, wait_until
from tests.support.server import TRACEGRADE

SETTLE_SECONDS = 0.5
_SETTINGS = {
    "secret_key": "the same in every process",
    "settle_seconds": SETTLE_SECONDS,
    "orphan_seconds": 2,
    "session_idle_seconds": 1,
}
_STOP_SECONDS = 60


class Node:
    def __init__(self, folder: Path, name: str, **settings: object) -> None:
        self.name = name
        self.log = folder / f"{name}.log"
        self.data_dir = folder / "data"
        self._reserved = [_reserved_port(), _reserved_port()]
        self.port, self.grpc_port = (each.getsockname()[1] for each in self._reserved)
        self.url = f"http://{LOOPBACK}:{self.port}"
        own = _SETTINGS | {"port": self.port, "grpc_port": self.grpc_port, "data_dir": self.data_dir} | settings
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TRACEGRADE_")}
        self._environment = inherited | {f"TRACEGRADE_{name.upper()}": str(value) for name, value in own.items()}
        self._left_behind: list[psutil.Process] = []
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False, verify=False)

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        for process in [*self.family(), *self.survivors()]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        for held in (*self._reserved, self.http):
            held.close()

    def await_ready(self) -> None:
        def is_ready() -> bool:
            if self.process.poll() is not None:
                raise Failure(f"{self.name} ended by itself: {self.log.read_text()[-1000:]}")
            with suppress(httpx.TransportError):
                return self.http.get("/readyz").status_code == 200
            return False

        wait_until(is_ready, f"{self.name} to be ready", 0.1)

    def family(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            return [self.process, *self.process.children(recursive=True)]
        return []

    def children(self) -> dict[str, psutil.Process]:
        """By role."""
        found = {}
        for process in self.family()[1:]:
            with suppress(psutil.NoSuchProcess):
                words = process.cmdline()
                found[words[-1] if "tracegrade.api.child" in words else "sandbox"] = process
        return found

    def kill_and_start(self, whole_group: bool) -> None:
        self._left_behind += self.family()[1:]
        (os.killpg if whole_group else os.kill)(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._start()

    def stop(self) -> float:
        """Returns how long SIGTERM took."""
        self._left_behind += self.family()[1:]
        started = time.monotonic()
        self.process.terminate()
        if code := self.process.wait(_STOP_SECONDS):
            raise Failure(f"{self.name} stopped with code {code}.")
        return time.monotonic() - started

    def survivors(self) -> list[psutil.Process]:
        """The processes that have outlived their server."""
        alive = []
        for process in self._left_behind:
            with suppress(psutil.NoSuchProcess):
                alive += [process] if process.is_running() and process.status() != psutil.STATUS_ZOMBIE else []
        return alive

    def _start(self) -> None:
        with self.log.open("a") as log:
            self.process = psutil.Popen(
                [TRACEGRADE, "serve"],
                env=self._environment,
                cwd=self.log.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )


def _reserved_port() -> socket.socket:
    """Bound and not listening: Linux lets the server listen there, and hands the port to nobody else meanwhile."""
    held = socket.socket()
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    held.bind((LOOPBACK, 0))
    return held
