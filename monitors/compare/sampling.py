"""Read one side's runs, or a sample of them."""

from typing import NamedTuple

from sqlalchemy import Connection, func, select

from tracegrade.collector.filters import TraceFilter
from tracegrade.collector.tables import settled_traces, summaries, trace_tags
from tracegrade.monitors.compare.sides import Scope
from tracegrade.monitors.compare.versions import tagged_runs
from tracegrade.monitors.drift.signals import Run, live_runs, read_run
from tracegrade.monitors.drift.verdicts import add_verdicts
from tracegrade.store.bulk import one_of

NEWEST_TRACES = 200_000
SAMPLED_TRACES = 10_000


class Sample(NamedTuple):
    runs: list[Run]
    is_partial: bool


def sample_runs(connection: Connection, service: str, scope: Scope) -> Sample:
    """Whole conversations, by the hash that monitors sample by, so that the runs they scored are among them."""
    newest = (
        select(summaries.c.trace_key, summaries.c.sample)
        .where(trace_tags.c.tag == _rarest_tag(connection, service, scope))
        .where(*scope.period.covers(trace_tags.c.start_time), *tagged_runs(service))
        .where(summaries.c.environment == scope.environment)
        .where(*([] if scope.version is None else [summaries.c.version == scope.version]))
        .order_by(trace_tags.c.start_time.desc())
        .limit(NEWEST_TRACES)
        .subquery()
    )
    keys = connection.scalars(select(newest.c.trace_key).order_by(newest.c.sample).limit(SAMPLED_TRACES + 1)).all()
    # Drift's columns without its conditions: here, imported traces count too.
    rows = select(*live_runs().selected_columns).where(
        one_of(summaries.c.trace_key, keys[:SAMPLED_TRACES]), settled_traces.c.trace_key == summaries.c.trace_key
    )
    runs = [run for row in connection.execute(rows) if (run := read_run(row))]
    add_verdicts(connection, runs)
    return Sample(runs, len(keys) > SAMPLED_TRACES)


def _rarest_tag(connection: Connection, service: str, scope: Scope) -> int:
    def count(tag: int) -> int:
        tagged = select(trace_tags.c.tag).where(trace_tags.c.tag == tag, *scope.period.covers(trace_tags.c.start_time))
        return connection.execute(select(func.count()).select_from(tagged.limit(NEWEST_TRACES).subquery())).scalar_one()

    return min(TraceFilter(service=service, version=scope.version, environment=scope.environment).tags(), key=count)
