"""A monitor's time series as one line for each evaluator. Buckets are pooled until a line is steady enough to read."""

from collections.abc import Iterable
from typing import NamedTuple

from tracegrade.api.dashboard.charts import Frame, Mark, Point
from tracegrade.api.dashboard.formats import minute, percent
from tracegrade.api.dashboard.rendering import link
from tracegrade.monitors.reports import Figures, Series, wilson_interval
from tracegrade.store.bulk import grouped
from tracegrade.store.times import BUCKET_SECONDS, SECOND, spelt_duration, to_rfc3339

_POOLED = {"minute": (1, 2, 5, 10), "hour": (1, 2, 3, 6, 12), "day": (1, 2, 7, 30)}
_MOST_POINTS = 40
_MOST_VERSIONS = 12


class Trends(NamedTuple):
    frame: Frame
    step: str
    points: dict[str, list[Point]]
    versions: list[Mark]


def trends_of(monitor: str, series: Series) -> Trends:
    """The series' groups, if it has any, are versions."""
    first, last = (series.items[0].start, series.items[-1].start) if series.items else (0, 0)
    steps = [count * BUCKET_SECONDS[series.bucket] * SECOND for count in _POOLED[series.bucket]]
    step = next((step for step in steps if last - first <= step * _MOST_POINTS), steps[-1])
    points: dict[str, list[Point]] = {}
    for start, buckets in grouped(series.items, lambda bucket: bucket.start - bucket.start % step).items():
        scored = (each for bucket in buckets for each in bucket.evaluators if each.scored)
        for name, figures in grouped(scored, lambda each: each.name).items():
            points.setdefault(name, []).append(_point(monitor, figures, start, start + step))
    versions = version_marks(
        (bucket.start, [group.value for group in bucket.groups or () if group.value]) for bucket in series.items
    )
    frame = Frame(first - first % step, last - last % step + step)
    return Trends(frame, spelt_duration(step).removeprefix("1 "), points, versions[-_MOST_VERSIONS:])


def version_marks(buckets: Iterable[tuple[int, list[str]]]) -> list[Mark]:
    """Where each version is first seen. The one that a chart opens with is no change, unless it has company."""
    seen: set[str] = set()
    marks = []
    for index, (start, versions) in enumerate(buckets):
        if len(new := [version for version in versions if version not in seen]) > (0 if index else 1):
            marks.append(Mark(start, ", ".join(new)))
        seen.update(new)
    return marks


def _point(monitor: str, figures: list[Figures], start: int, end: int) -> Point:
    passes, scored = sum(each.passes for each in figures), sum(each.scored for each in figures)
    since, until = to_rfc3339(start), to_rfc3339(end)
    title = f"{minute(start)}: {percent(passes / scored)} of {scored:,} passed"
    href = link("monitors", monitor, "results", evaluator=figures[0].name, since=since, until=until)
    return Point((start + end) // 2, passes / scored, *wilson_interval(passes, scored), title, href)
