"""The figures and charts of the overview, all read from running totals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

from sqlalchemy import Connection

from tracegrade.api.dashboard import formats
from tracegrade.api.dashboard.charts import Frame, Mark, Point
from tracegrade.api.dashboard.queries import RANGES, Range
from tracegrade.api.dashboard.rendering import link
from tracegrade.api.dashboard.trends import version_marks
from tracegrade.collector.traffic import Traffic, TrafficRequest, list_traffic
from tracegrade.monitors.reports import Figures, SeriesRequest, SummaryRequest, summary, time_series
from tracegrade.store.bulk import grouped
from tracegrade.store.times import BUCKET_SECONDS, DAY, MINUTE, SECOND, BucketSize, to_rfc3339

_MOST_BUCKETS = 200
_MOST_POINTS = 32  # on a pass-rate line: with few results in each, more would draw noise
_LONGEST = 999 * DAY  # one page of days


@dataclass(frozen=True, slots=True)
class Period:
    """Whole buckets, so that a count agrees with the list that it links to."""

    first: int
    end: int
    bucket: BucketSize

    @property
    def width(self) -> int:
        return BUCKET_SECONDS[self.bucket] * SECOND

    @property
    def bounds(self) -> dict[str, str]:
        return {"since": to_rfc3339(self.first), "until": to_rfc3339(self.end)}

    def frame(self, top: float = 1) -> Frame:
        return Frame(self.first, self.end, top)

    def name_of(self, start: int) -> str:
        return formats.minute(start)[: 10 if self.bucket == "day" else None]


class Activity(NamedTuple):
    traffic: list[Point]  # a point's `low` is its failed runs
    version_changes: list[Mark]


class Trend(NamedTuple):
    monitor: str
    evaluators: list[Figures]
    points: list[Point]


def fitting_range(active: Sequence[int], now: int) -> Range:
    """The shortest range that holds all the traffic, up to a week. `active` are minutes that had some."""
    if not active:
        return "24h"
    if max(active) < now - RANGES["7d"] or min(active) > now:
        return "all"
    return "1h" if min(active) >= now - RANGES["1h"] else "24h" if min(active) >= now - RANGES["24h"] else "7d"


def period_of(chosen: Range, active: Sequence[int], now: int) -> Period:
    if chosen == "all":
        last = max(active, default=now)
        first = max(min(min(active, default=now), last - 30 * MINUTE), last - _LONGEST, 0)
    else:
        first, last = now - RANGES[chosen], now
    buckets = (size for size, seconds in BUCKET_SECONDS.items() if last - first < _MOST_BUCKETS * seconds * SECOND)
    bucket: BucketSize = next(buckets, "day")
    width = BUCKET_SECONDS[bucket] * SECOND
    return Period(first - first % width, last - last % width + width, bucket)


def activity_of(connection: Connection, service: str, period: Period) -> Activity:
    def point(bucket: Traffic) -> Point:
        title = f"{period.name_of(bucket.start)}: {bucket.traces:,} traces, {bucket.failed:,} failed"
        href = link(
            "traces", service=service, **replace(period, first=bucket.start, end=bucket.start + period.width).bounds
        )
        return Point(bucket.start, bucket.traces, bucket.failed, title=title, href=href)

    request = TrafficRequest.model_validate({"bucket": period.bucket, **period.bounds})
    buckets = list_traffic(connection, service, request).items
    return Activity(list(map(point, buckets)), version_marks((bucket.start, bucket.versions) for bucket in buckets))


def trend_of(connection: Connection, monitor: str, period: Period) -> Trend:
    """The line pools its evaluators. Their results on one trace are not independent, so it has no interval."""
    series = time_series(connection, monitor, SeriesRequest.model_validate({"bucket": period.bucket, **period.bounds}))
    width = period.width * ceil((period.end - period.first) / period.width / _MOST_POINTS)
    points = []
    for start, buckets in grouped(series.items, lambda each: each.start - (each.start - period.first) % width).items():
        figures = [each for bucket in buckets for each in bucket.evaluators]
        if scored := sum(each.scored for each in figures):
            rate = sum(each.passes for each in figures) / scored
            title = f"From {period.name_of(start)}: {formats.percent(rate)} of {scored:,} results passed"
            points.append(Point((start + min(start + width, period.end)) // 2, rate, title=title))
    return Trend(monitor, summary(connection, monitor, SummaryRequest.model_validate(period.bounds)).evaluators, points)
