"""Start a server, watch what it and its children use, and end them."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

MEGABYTE = 10**6
_SETTINGS = ("TRACEGRADE_", "MLFLOW_", "PHOENIX_", "OTEL_")  # the caller's own must not change the defaults
_STOP_SECONDS = 15
_QUIET_CPU_SECONDS = 0.08  # in one second
_SAMPLE_SECONDS = 0.25  # reading PSS walks the page tables, which takes CPU from the product


def environment_with(variables: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(_SETTINGS)} | variables


@contextmanager
def launched(command: Sequence[str], variables: dict[str, str], folder: Path, log: Path) -> Iterator[psutil.Popen]:
    environment = environment_with(variables)
    with log.open("a") as output:
        process = psutil.Popen(
            command, env=environment, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        yield process
    finally:
        family = _with_children([process])
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            process.terminate()
            process.wait(_STOP_SECONDS)
        for survivor in family:  # it would take CPU from the next product
            with suppress(psutil.NoSuchProcess):
                survivor.kill()


def memory(roots: Sequence[psutil.Process]) -> int:
    """PSS counts a shared page once. Only Linux has it; elsewhere shared pages are left out."""

    def used(process: psutil.Process) -> int:
        info = process.memory_full_info()
        return getattr(info, "pss", info.uss)

    return int(_total(roots, used))


def peak_memory_during(work: Callable[[], float], roots: Sequence[psutil.Process]) -> tuple[float, int]:
    """The work's result, and the most memory seen."""
    peak = 0
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        while not working.done():
            wait([working], _SAMPLE_SECONDS)
            peak = max(peak, memory(roots))
    return working.result(), peak


def is_quiet(roots: Sequence[psutil.Process]) -> bool:
    """Takes a second. Servers report ready while their workers are still importing."""

    def busy(process: psutil.Process) -> float:
        return sum(process.cpu_times()[:2])

    before = _total(roots, busy)
    time.sleep(1)
    return abs(_total(roots, busy) - before) <= _QUIET_CPU_SECONDS


def _total(roots: Sequence[psutil.Process], measure: Callable[[psutil.Process], float]) -> float:
    total = 0.0
    for process in _with_children(roots):
        with suppress(psutil.NoSuchProcess):
            total += measure(process)
    return total


def _with_children(roots: Sequence[psutil.Process]) -> list[psutil.Process]:
    family = list(roots)
    for root in roots:
        with suppress(psutil.NoSuchProcess):
            family += root.children(recursive=True)
    return family
