"""The geometry of the charts, in per cent of their box. `templates/charts.html` draws it as SVG.

Chart libraries write inline styles, scripts and fixed colours, which suit neither the policy nor the dark theme.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from tracegrade.store.times import DAY, MINUTE, SECOND

_TICK_STEPS = [count * MINUTE for count in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720)]
_TICK_STEPS += [count * DAY for count in (1, 2, 7, 14, 30, 90, 365, 3650, 36500)]
_MOST_TICKS = 5


class Point(NamedTuple):
    at: int  # nanoseconds, or a run's number
    value: float
    low: float | None = None
    high: float | None = None
    title: str = ""
    href: str | None = None


class Mark(NamedTuple):
    at: int
    label: str


@dataclass(frozen=True, slots=True)
class Frame:
    first: int
    last: int
    top: float = 1

    def x(self, at: float) -> float:
        return round(100 * (at - self.first) / (self.last - self.first), 2) if self.last > self.first else 50

    def y(self, value: float) -> float:
        return round(100 - 100 * value / (self.top or 1), 2)

    def line(self, points: Sequence[Point]) -> str:
        return " ".join(f"{self.x(point.at)},{self.y(point.value)}" for point in points)

    def band(self, points: Sequence[Point]) -> str:
        edges = [*((point.at, point.high) for point in points), *((point.at, point.low) for point in reversed(points))]
        return " ".join(f"{self.x(at)},{self.y(value)}" for at, value in edges if value is not None)

    def holds(self, at: int) -> bool:
        return self.first <= at <= self.last

    def time_ticks(self) -> list[Mark]:
        """At round times, in UTC."""
        step = next((step for step in _TICK_STEPS if (self.last - self.first) / step <= _MOST_TICKS), _TICK_STEPS[-1])
        times = range(-(-self.first // step) * step, self.last + 1, step)
        return [Mark(at, _tick_name(datetime.fromtimestamp(at // SECOND, UTC), at % DAY == 0)) for at in times]


def _tick_name(moment: datetime, is_midnight: bool) -> str:
    return f"{moment.day} {moment:%b}" if is_midnight else f"{moment:%H:%M}"
