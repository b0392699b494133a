"""What /metrics says of scores, alerts and queues. The workers are other processes, so it is read from the database.

Every label's value is a name that a user gave to a stored definition, or one of a fixed few. None is from a trace.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import Connection, Select, func, select

from tracegrade.collector.tables import open_traces, unread
from tracegrade.evaluators.outcomes import Status
from tracegrade.monitors.alerts.alert import Kind
from tracegrade.monitors.alerts.tables import alerts
from tracegrade.monitors.exports.destinations import destination_view
from tracegrade.monitors.exports.lag import monitor_lags
from tracegrade.monitors.exports.tables import destinations, result_counts
from tracegrade.monitors.monitor import Monitor, select_monitors
from tracegrade.monitors.provider_health import health_of
from tracegrade.monitors.providers import provider_names
from tracegrade.monitors.spending import NANODOLLARS
from tracegrade.monitors.tables import USAGE_COLUMNS, Stage, pending_judgements, result_totals, spending
from tracegrade.monitors.totals import SCORE_UNITS
from tracegrade.monitors.webhooks.tables import deliveries, webhooks
from tracegrade.store.bulk import one_of
from tracegrade.store.database import Database
from tracegrade.store.errors import StorageUnavailable
from tracegrade.store.times import MINUTE, SECOND

_RECENT = 60 * MINUTE

Samples = Iterable[Sequence[Any]]  # each is its labels' values, and then its own


def exposition(database: Database, now: int) -> bytes:
    return generate_latest() + generate_latest(_Stored(database, now))


@dataclass(frozen=True)
class _Stored(Collector):
    database: Database
    now: int

    def collect(self) -> list[Metric]:
        try:
            with self.database.read() as connection:
                monitors = select_monitors(connection)
                found = [
                    *_results(connection, monitors),
                    *_recent_scores(connection, monitors, self.now),
                    *_alerts(connection),
                    *_backlog(connection, monitors, self.now),
                    *_judges(connection, monitors),
                    *_sending(connection),
                ]
        except StorageUnavailable:
            found = []
        return [*found, _gauge("database_up", "Whether the database answered this scrape.", "", [[bool(found)]])]


def _results(connection: Connection, monitors: Sequence[Monitor]) -> Iterator[Metric]:
    held = _by_group(connection, select(result_counts))
    samples = (
        (monitor.name, use.name, status, held.get((monitor.id, use.name, status), 0))
        for monitor in monitors
        for use in monitor.definition.evaluators
        for status in get_args(Status)
    )
    yield _gauge("results", "Stored results. Scoring again can lower it.", "monitor evaluator status", samples)


def _recent_scores(connection: Connection, monitors: Sequence[Monitor], now: int) -> Iterator[Metric]:
    totals, minute = result_totals.c, now // MINUTE * MINUTE
    sums = (func.sum(totals[name]) for name in ("results", "passes", "score_sum"))
    query = select(totals.monitor_id, totals.evaluator, *sums).where(
        one_of(totals.monitor_id, (monitor.id for monitor in monitors)),
        totals.grain == MINUTE // SECOND,
        totals.start_time.between(minute - _RECENT, minute),
        totals.status == "scored",
    )
    names = {(each.id, use.name): each.name for each in monitors for use in each.definition.evaluators}
    counts, pass_rates, means = [], [], []
    for monitor_id, evaluator, scored, passes, units in connection.execute(
        query.group_by(totals.monitor_id, totals.evaluator)
    ):
        if scored and (monitor := names.get((monitor_id, evaluator))):
            counts.append((monitor, evaluator, scored))
            pass_rates.append((monitor, evaluator, passes / scored))
            means.append((monitor, evaluator, units / scored / SCORE_UNITS))
    yield _gauge("recent_scores", "Scores of traces that started in the last hour.", "monitor evaluator", counts)
    yield _gauge("recent_pass_rate", "The share of them that passed.", "monitor evaluator", pass_rates)
    yield _gauge("recent_mean_score", "Their mean.", "monitor evaluator", means)


def _alerts(connection: Connection) -> Iterator[Metric]:
    firing = _by_group(connection, _counted(alerts.c.kind).where(alerts.c.resolved_at.is_(None)))
    samples = ((kind, firing.get((kind,), 0)) for kind in get_args(Kind))
    yield _gauge("alerts_firing", "Alerts that are firing.", "kind", samples)


def _backlog(connection: Connection, monitors: Sequence[Monitor], now: int) -> Iterator[Metric]:
    waiting, oldest = connection.execute(select(func.count(), func.min(unread.c.heard_at))).one()
    unsettled = connection.scalar(select(func.count()).select_from(open_traces))
    yield _gauge("unread_traces", "Traces with spans that are stored and not yet read.", "", [[waiting]])
    yield _gauge("unread_lag_seconds", "The age of the oldest.", "", [[max(now - (oldest or now), 0) / SECOND]])
    yield _gauge("open_traces", "Traces that have not settled.", "", [[unsettled]])
    lags = ((name, lag / SECOND) for name, lag in monitor_lags(connection, monitors, now).items())
    yield _gauge("monitor_lag_seconds", "The age of the oldest new trace that it has yet to score.", "monitor", lags)
    yield _gauge("monitor_paused", "Whether it is paused.", "monitor", ((each.name, each.paused) for each in monitors))
    queue = pending_judgements.c
    pending = _by_group(connection, _counted(queue.monitor_id, queue.evaluator, queue.stage))
    samples = (
        (monitor.name, stage.name.lower(), sum(pending.get((monitor.id, use.name, stage), 0) for use in uses))
        for monitor in monitors
        for uses in [monitor.definition.evaluators]
        for stage in Stage
    )
    yield _gauge("pending_judgements", "Judgements that are owed.", "monitor stage", samples)


def _judges(connection: Connection, monitors: Sequence[Monitor]) -> Iterator[Metric]:
    sums = (func.sum(spending.c[name]).label(name) for name in USAGE_COLUMNS)
    spent = connection.execute(select(spending.c.monitor_id, *sums).group_by(spending.c.monitor_id))
    by_id = {row.monitor_id: row._mapping for row in spent}
    providers = {use.health_name for each in monitors for use in each.definition.evaluators if use.health_name}
    used: Mapping[str, Any] = {
        monitor.name: by_id.get(monitor.id) or dict.fromkeys(USAGE_COLUMNS, 0)
        for monitor in monitors
        if monitor.id in by_id or any(use.health_name for use in monitor.definition.evaluators)
    }
    for name, meaning, column, unit in (
        ("judge_calls", "Calls that judges' models answered.", "calls", 1),
        ("judge_unpriced_calls", "Those of them to a model with no price.", "unpriced_calls", 1),
        ("judge_cost_usd", "What the others cost.", "cost", NANODOLLARS),
    ):
        yield _counter(name, meaning, "monitor", ((monitor, own[column] / unit) for monitor, own in used.items()))
    tokens = ((monitor, side, own[f"{side}_tokens"]) for monitor, own in used.items() for side in ("input", "output"))
    yield _counter("judge_tokens", "Tokens that judges used.", "monitor type", tokens)
    states = {name: health_of(connection, name).view().state for name in {*providers, *provider_names(connection)}}
    samples = ((name, state, states[name] == state) for name in sorted(states) for state in ("ok", "failing", "down"))
    yield _gauge("provider_state", "1 for the state that a provider is in.", "provider state", samples)


def _sending(connection: Connection) -> Iterator[Metric]:
    logged = _by_group(connection, _counted(deliveries.c.webhook_id, deliveries.c.state))
    samples = (
        (name, state, logged.get((webhook_id, state), 0))
        for webhook_id, name in connection.execute(select(webhooks.c.id, webhooks.c.name))
        for state in ("pending", "failed")
    )
    yield _gauge("webhook_deliveries", "Deliveries in its log that have not arrived.", "webhook state", samples)
    views = [destination_view(connection, row) for row in connection.execute(select(destinations)).all()]
    queued = ((each.name, each.queued) for each in views)
    yield _gauge("export_queued_events", "Events that a destination is owed.", "destination", queued)
    ended = ((each.name, end, getattr(each, end)) for each in views for end in ("sent", "rejected", "dropped"))
    yield _counter("export_events", "Events that have left its queue.", "destination outcome", ended)


def _counted(*groups: Any) -> Select[*tuple[Any, ...]]:
    return select(*groups, func.count()).group_by(*groups)


def _by_group(connection: Connection, query: Select[*tuple[Any, ...]]) -> dict[tuple[Any, ...], int]:
    return {tuple(row[:-1]): row[-1] for row in connection.execute(query)}


def _gauge(name: str, meaning: str, labels: str, samples: Samples) -> Metric:
    return _filled(GaugeMetricFamily(f"tracegrade_{name}", meaning, labels=labels.split()), samples)


def _counter(name: str, meaning: str, labels: str, samples: Samples) -> Metric:
    return _filled(CounterMetricFamily(f"tracegrade_{name}", meaning, labels=labels.split()), samples)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, samples: Samples) -> Metric:
    for *labels, value in samples:
        family.add_metric(labels, float(value))
    return family
