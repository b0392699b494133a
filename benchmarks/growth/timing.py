"""CPU time, which other work on the machine changes little, and the line that reports it."""

import ctypes
import resource
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import psutil

from benchmarks.growth.sizes import FACTOR, Size

_LIBC = ctypes.CDLL(None)
_MOST_TRIES = 5
_ALLOWANCE = 2  # a ratio may be this many times its job's
_NOISE_SECONDS = 0.005

FLAT, LINEAR = 1, FACTOR
HEADING = f"{'usual ms':>9} {'10x ms':>9} {'ratio':>6} {'job':>4}  item"


def cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    """psutil's own count moves in steps of 10 ms, which is more than most requests take."""
    total, clock = 0.0, ctypes.c_int()
    for process in processes:
        if _LIBC.clock_getcpuclockid(process.pid, ctypes.byref(clock)) == 0:
            total += time.clock_gettime(clock.value)
    return total


def ended_children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def least(attempt: Callable[[], float], budget_seconds: float) -> float:
    """Of two to five tries, as the budget allows. The first may have to load something."""
    times = [attempt(), attempt()]
    while len(times) < _MOST_TRIES and sum(times) < budget_seconds:
        times.append(attempt())
    return min(times)


@dataclass(frozen=True)
class Growth:
    name: str
    size: Size
    job: int  # how many times as much there is to do at the larger size
    usual: float
    large: float

    @property
    def ratio(self) -> float:
        return self.large / self.usual

    @property
    def is_too_steep(self) -> bool:
        return self.large > _ALLOWANCE * self.job * self.usual + _NOISE_SECONDS

    def __str__(self) -> str:
        figures = f"{1000 * self.usual:9.2f} {1000 * self.large:9.2f} {self.ratio:6.1f} {self.job:4}"
        return f"{figures}  {self.name}{'  <- TOO STEEP' if self.is_too_steep else ''}"
