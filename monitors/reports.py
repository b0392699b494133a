"""A monitor's summary and time series."""

from math import sqrt
from operator import attrgetter
from statistics import NormalDist
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection

from tracegrade.monitors.monitor import Monitor, monitor_named
from tracegrade.monitors.tally import Tally, tally
from tracegrade.monitors.totals import SCORE_UNITS, Total, page_of_buckets, sum_totals, time_span
from tracegrade.store.bulk import grouped
from tracegrade.store.paging import Page, PageRequest
from tracegrade.store.times import BUCKET_SECONDS, SECOND, BucketSize, TimeRange, Timestamp

_MOST_BUCKETS_BY_DEFAULT = 360
_Z = NormalDist().inv_cdf(0.975)


class SummaryRequest(TimeRange):
    group_by: Literal["agent", "model", "version", "environment"] | None = None


class SeriesRequest(SummaryRequest, PageRequest):
    bucket: BucketSize | None = Field(None, description="By default, the smallest that gives at most 360 buckets.")
    limit: int = Field(1000, ge=1, le=1000)


class Figures(Tally):
    name: str
    mean: float | None
    pass_rate: float | None
    pass_rate_interval: tuple[float, float] | None = Field(description="Wilson's 95% interval.")

    @property
    def passes(self) -> int:
        return round(self.scored * (self.pass_rate or 0))


class Group(BaseModel):
    value: str | None = Field(description="The agent, model, version or environment. Null where none was recorded.")
    evaluators: list[Figures]


class Summary(BaseModel):
    evaluators: list[Figures]
    groups: list[Group] | None = Field(description="With `group_by`, the same figures for each value.")


class Bucket(Summary):
    start: Timestamp


class Series(Page[Bucket]):
    bucket: BucketSize


def summary(connection: Connection, name: str, request: SummaryRequest) -> Summary:
    monitor = monitor_named(connection, name)
    rows = list(sum_totals(connection, monitor.id, request.bounds(), _columns(request)))
    return Summary(**_summed(monitor, rows, request.group_by))


def time_series(connection: Connection, name: str, request: SeriesRequest) -> Series:
    """Oldest first. A bucket with no results is left out."""
    monitor = monitor_named(connection, name)
    bounds = request.bounds()
    size = request.bucket
    if size is None:
        seconds = time_span(connection, monitor.id, bounds) / SECOND / _MOST_BUCKETS_BY_DEFAULT
        size = next((size for size, length in BUCKET_SECONDS.items() if seconds < length), "day")
    grain = BUCKET_SECONDS[size]
    shown, next_cursor = page_of_buckets(connection, monitor.id, bounds, grain, request)
    by_start = grouped(sum_totals(connection, monitor.id, shown, _columns(request), grain), attrgetter("bucket"))
    items = [Bucket(start=start, **_summed(monitor, by_start[start], request.group_by)) for start in sorted(by_start)]
    return Series(items=items, next_cursor=next_cursor, bucket=size)


def wilson_interval(passes: int, trials: int) -> tuple[float, float]:
    centre = passes + _Z**2 / 2
    spread = _Z * sqrt(passes * (trials - passes) / trials + _Z**2 / 4)
    low, high = ((centre + sign * spread) / (trials + _Z**2) for sign in (-1, 1))
    return low if passes else 0.0, high if passes < trials else 1.0


def _columns(request: SummaryRequest) -> list[str]:
    return ["evaluator", "status", "reason", *([request.group_by] if request.group_by else [])]


def _summed(monitor: Monitor, rows: list[Total], group_by: str | None) -> dict[str, Any]:
    def by_evaluator(rows: list[Total]) -> list[Figures]:
        named: dict[Any, list[Total]] = {use.name: [] for use in monitor.definition.evaluators}
        return [_figures(name, own) for name, own in (named | grouped(rows, attrgetter("evaluator"))).items()]

    groups = None
    if group_by:
        values = sorted(grouped(rows, attrgetter(group_by)).items(), key=lambda pair: (pair[0] is None, pair[0]))
        groups = [Group(value=value, evaluators=by_evaluator(own)) for value, own in values]
    return {"evaluators": by_evaluator(rows), "groups": groups}


def _figures(name: str, rows: list[Total]) -> Figures:
    counts = tally([(row.status, row.reason, row.results) for row in rows])
    scored, passes = counts["scored"], sum([row.passes for row in rows])
    return Figures(
        **counts,
        name=name,
        mean=sum([row.score_sum for row in rows]) / SCORE_UNITS / scored if scored else None,
        pass_rate=passes / scored if scored else None,
        pass_rate_interval=wilson_interval(passes, scored) if scored else None,
    )
