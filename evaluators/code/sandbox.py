"""Run a user's source in pydantic-monty: another process, with limits, and no files, network or environment."""

import atexit
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from pydantic_monty import (
    Monty,
    MontyComplete,
    MontyCrashedError,
    MontyError,
    MontyRuntimeError,
    MontySession,
    MontySyntaxError,
    ResourceLimits,
)

from tracegrade.evaluators.code.bridge import Bridge, Shared
from tracegrade.evaluators.code.returned import PRELUDE
from tracegrade.evaluators.code.source import Source, unusable
from tracegrade.evaluators.code.watchdog import Watchdog

_WORKERS = 4  # each is started only when the others are busy
_MEMORY_BYTES = 128 * 2**20
_SECONDS_TO_LOAD = 2
_USERS_FILE = "<python-input-1>"  # how a traceback names the second piece of code that a session is fed
_pool_lock = threading.Lock()


class CodeError(Exception):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class OutOfTime(Exception):
    pass


@cache
def _pool() -> tuple[Monty, Watchdog]:
    pool, watchdog = Monty(max_processes=_WORKERS).__enter__(), Watchdog()
    atexit.register(pool.__exit__, None, None, None)
    atexit.register(watchdog.close)
    return pool, watchdog


class Sandbox:
    """One session, with the source loaded. Whatever the code does to it is gone when it closes."""

    def __init__(self, session: MontySession, bridge: Bridge, seconds: float) -> None:
        self._session = session
        self._bridge = bridge
        self._deadline = time.monotonic() + seconds

    def evaluate(self, subject: Any, keywords: dict[str, Any]) -> Any:
        inputs = {"_subject": self._bridge.expose(subject), "_keywords": self._bridge.expose(keywords)}
        return self.feed("_brief(evaluate(_subject, **_keywords))", inputs)

    def feed(self, code: str, inputs: dict[str, Any] | None = None) -> Any:
        """Goes step by step, because the sandbox's own clock stops while it waits for a member of a view."""
        try:
            step = self._session.feed_start(code, inputs=inputs, print_callback=lambda stream, text: None)
            while not isinstance(step, MontyComplete):
                self._bridge.raise_fault()
                if time.monotonic() > self._deadline:
                    raise OutOfTime
                step = step.resume_auto()
        except MontyError as error:
            self._bridge.raise_fault()
            raise self._explained(error) from None
        self._bridge.raise_fault()
        return step.output

    def _explained(self, error: MontyError) -> Exception:
        if time.monotonic() > self._deadline or (isinstance(error, MontyCrashedError) and error.timed_out):
            return OutOfTime()
        if not isinstance(error, MontyRuntimeError | MontySyntaxError):
            return CodeError(f"The sandbox stopped: {str(error)[:1000]}")
        lines = [frame.line for frame in error.traceback() if frame.filename == _USERS_FILE]
        return CodeError(error.display("type-msg")[:1000], lines[-1] if lines else None)


@contextmanager
def loaded(source: Source, seconds: float, shared: Shared | None = None) -> Iterator[Sandbox]:
    """Raises `CodeError`, `OutOfTime`, or whatever reading a view raised."""
    limits: ResourceLimits = {
        "max_feed_duration_secs": seconds,
        "max_memory": _MEMORY_BYTES,
        "max_suspensions": 2**31,  # the deadline bounds them
    }
    with _pool_lock:
        pool, watchdog = _pool()
    with pool.checkout(limits=limits, os_policy={"sleep": "zero"}) as session, watchdog.watching(session.worker_pid):
        sandbox = Sandbox(session, Bridge(source.attribute_names, shared or Shared()), seconds)
        sandbox.feed(PRELUDE)
        sandbox.feed(source.text + "\n\nNone")  # or a last expression, of any size, would be sent back
        yield sandbox


def try_loading(source: Source) -> None:
    """Raises `Unusable`. Imports inside functions are tried too."""
    line = None
    try:
        with loaded(source, _SECONDS_TO_LOAD) as sandbox:
            for statement in source.imports:
                line = source.imports[statement]
                sandbox.feed(statement)
    except OutOfTime:
        raise unusable(None, f"The code outside evaluate ran for more than {_SECONDS_TO_LOAD} seconds.") from None
    except CodeError as error:
        raise unusable(line or error.line, str(error)) from None
