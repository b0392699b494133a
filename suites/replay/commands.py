"""Run the suite file's commands. Each has a process group of its own, so that nothing it starts outlives it."""

import asyncio
import os
import signal
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from tracegrade.collector.json_text import as_text
from tracegrade.suites.replay.templates import fill

MAX_REPLY_BYTES = 4 * 1024 * 1024
_TAIL_BYTES = 1500
_LONGEST_VARIABLE_BYTES = 100_000  # Linux refuses one of over 128 KiB
_GRACE_SECONDS = 5


class CannotRun(Exception):
    """The command did not start. The message says why."""


@dataclass(frozen=True, slots=True)
class Running:
    process: asyncio.subprocess.Process
    output: IO[bytes]
    errors: IO[bytes]

    def printed(self) -> bytes:
        return os.pread(self.output.fileno(), MAX_REPLY_BYTES + 1, 0)

    def last_words(self) -> str:
        """The end of its errors, or else of its output."""
        files = (self.errors.fileno(), self.output.fileno())
        tails = (os.pread(file, _TAIL_BYTES, max(os.fstat(file).st_size - _TAIL_BYTES, 0)).strip() for file in files)
        return next(filter(None, tails), b"").decode(errors="replace")

    async def exit_code(self, seconds: float) -> int | None:
        """None if it is still running after that time."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.process.wait(), seconds)
        return self.process.returncode


@dataclass(frozen=True, slots=True)
class Commands:
    folder: Path
    environment: Mapping[str, str]

    @asynccontextmanager
    async def running(
        self,
        command: str | list[str],
        values: Mapping[str, Any],
        *,
        variables: Mapping[str, str] | None = None,
        given: bytes = b"",
        may_leave_children: bool = False,
    ) -> AsyncIterator[Running]:
        """Its streams are files, not pipes: it can neither block on one, nor hold one open through a child."""
        words = ["sh", "-c", command] if isinstance(command, str) else [as_text(word) for word in fill(command, values)]
        texts = {f"TRACEGRADE_{name.upper()}": as_text(value) for name, value in values.items()}
        fitting = {
            name: text
            for name, text in texts.items()
            if "\0" not in text and len(text.encode()) < _LONGEST_VARIABLE_BYTES
        }
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            os.pwrite(stdin.fileno(), given, 0)
            try:
                process = await asyncio.create_subprocess_exec(
                    *words,
                    stdin=stdin,
                    stdout=output,
                    stderr=errors,
                    cwd=self.folder,
                    env={**self.environment, **fitting, **(variables or {})},
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                raise CannotRun(f"{words[0]} could not be run: {getattr(error, 'strerror', error)}.") from None
            running = Running(process, output, errors)
            try:
                yield running
            finally:
                if process.returncode is None or not may_leave_children:
                    await _end(running)


async def _end(running: Running) -> None:
    with suppress(ProcessLookupError):
        try:
            os.killpg(running.process.pid, signal.SIGTERM)
            await running.exit_code(_GRACE_SECONDS)
        finally:
            os.killpg(running.process.pid, signal.SIGKILL)
    await running.process.wait()
