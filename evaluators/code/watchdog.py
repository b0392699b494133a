"""End busy sandbox workers when this process dies, however it dies.

An idle worker sees its pipe close and exits. A busy one would run on until its time limit.
"""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# Each line names the workers that are busy. The input ends when the process that writes it does.
_PROGRAM = """
import os, signal, sys
line = ""
for line in sys.stdin:
    pass
for pid in line.split():
    try:
        os.kill(int(pid), signal.SIGTERM)
    except OSError:
        pass
"""


class Watchdog:
    def __init__(self) -> None:
        command = [sys.executable, "-I", "-S", "-c", _PROGRAM]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
        self._busy: set[int] = set()
        self._lock = threading.Lock()

    @contextmanager
    def watching(self, pid: int | None) -> Iterator[None]:
        self._toggle(pid)
        try:
            yield
        finally:
            self._toggle(pid)

    def close(self) -> None:
        with self._lock:
            self._process.communicate()

    def _toggle(self, pid: int | None) -> None:
        with self._lock, suppress(BrokenPipeError):  # without the watchdog, the time limit still holds
            if pid and (pipe := self._process.stdin) and not pipe.closed:
                self._busy ^= {pid}
                pipe.write(" ".join(map(str, self._busy)).encode() + b"\n")
