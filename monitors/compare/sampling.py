"""Read one side's runs, or a sample of them."""

from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, select

from tracegrade.collector.filters import TraceFilter
from tracegrade.collector.finding import rarest_tag
from tracegrade.collector.tables import settled_traces, summaries, trace_tags
from tracegrade.monitors.compare.sides import Scope
from tracegrade.monitors.drift.signals import Run, live_runs, read_run
from tracegrade.monitors.drift.stream import in_time
from tracegrade.monitors.drift.verdicts import add_verdicts
from tracegrade.store.bulk import one_of

NEWEST_TRACES = 10_000
ENOUGH_TRACES = 1500
ENOUGH_CONVERSATIONS = 500  # they show a tool's use halving in 99% of comparisons


class Sample(NamedTuple):
    runs: list[Run]  # newest first
    is_partial: bool


def sample_runs(connection: Connection, service: str, scope: Scope) -> Sample:
    newest = _newest(connection, service, scope).subquery()
    # In order of the hash that monitors sample by, so that the runs they scored come first.
    with connection.execute(select(newest).order_by(newest.c.sample)) as by_hash:
        keys, has_more = _whole_conversations(by_hash)
    # Drift's columns without its conditions: here, imported traces count too.
    rows = select(*live_runs().selected_columns).where(
        one_of(summaries.c.trace_key, keys), settled_traces.c.trace_key == summaries.c.trace_key
    )
    runs = [run for row in connection.execute(rows).all() if (run := read_run(row))]
    add_verdicts(connection, runs)
    return Sample(sorted(runs, key=in_time, reverse=True), has_more or len(keys) == NEWEST_TRACES)


def _newest(connection: Connection, service: str, scope: Scope) -> Select[int, int]:
    tags = TraceFilter(service=service, version=scope.version, environment=scope.environment).tags()
    seen = scope.first_seen, scope.last_seen
    query = (
        select(summaries.c.sample, summaries.c.trace_key)
        .where(trace_tags.c.tag == rarest_tag(connection, tags, seen), trace_tags.c.start_time.between(*seen))
        # With its whole key, a tag is one lookup even if the planner, not knowing a new version, starts from summaries.
        .where(summaries.c.trace_key == trace_tags.c.trace_key, summaries.c.start_time == trace_tags.c.start_time)
        .where(summaries.c.service == service, summaries.c.environment == scope.environment, ~summaries.c.is_replay)
        .where(*([] if scope.version is None else [summaries.c.version == scope.version]))
    )
    return query.order_by(trace_tags.c.start_time.desc()).limit(NEWEST_TRACES)


def _whole_conversations(by_hash: Iterable[Any]) -> tuple[list[int], bool]:
    """Enough keys, and whether any were left."""
    keys: list[int] = []
    for taken, (_, turns) in enumerate(groupby(by_hash, itemgetter(0))):
        if taken >= ENOUGH_CONVERSATIONS and len(keys) >= ENOUGH_TRACES:
            return keys, True
        keys += [key for _, key in turns]
    return keys, False
