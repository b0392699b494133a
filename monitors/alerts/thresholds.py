"""A monitor's own rules: a pass rate or a mean, over a window, that must not fall below a bar."""

from math import sqrt

from sqlalchemy import Connection, exists, func, select

from tracegrade.collector.tables import traces
from tracegrade.monitors.alerts.alert import Alarm, alarm_about, key_of, reconcile
from tracegrade.monitors.alerts.tables import alerts
from tracegrade.monitors.definition import AlertRule
from tracegrade.monitors.monitor import Monitor, select_monitors
from tracegrade.monitors.provider_health import health_of
from tracegrade.monitors.tables import NOT_PASSED, result_totals, results
from tracegrade.monitors.totals import SCORE_UNITS, counting, sum_totals
from tracegrade.store.database import Database
from tracegrade.store.times import MINUTE, SECOND, spelt_duration

_EXAMPLES = 5
_CLEAR_OF_THE_BAR = 2  # standard errors


class _Undecided(Exception):
    """There is too little to go on, so the alert stays as it is."""


def check_thresholds(database: Database, now: int) -> None:
    found: dict[str, Alarm | None] = {}
    undecided = []
    with database.read() as connection:
        for monitor in select_monitors(connection):
            for rule in monitor.definition.alerts:
                for evaluator in [rule.evaluator] if rule.evaluator else _evaluators(connection, monitor):
                    key = key_of(monitor.id, evaluator, rule.metric, rule.below, rule.window_seconds)
                    try:
                        found[key] = _check(connection, monitor, rule, evaluator, key, now)
                    except _Undecided:
                        undecided.append(key)
    reconcile(database, "threshold", found, now, undecided)


def _evaluators(connection: Connection, monitor: Monitor) -> list[str]:
    if monitor.definition.evaluators:
        return [str(use.name) for use in monitor.definition.evaluators]
    return list({row.evaluator for row in sum_totals(connection, monitor.id, (None, None), ["evaluator"])})


def _check(
    connection: Connection, monitor: Monitor, rule: AlertRule, evaluator: str, key: str, now: int
) -> Alarm | None:
    """The window ends at the latest score, not at the present. So in an outage it stands still."""
    window = int(rule.window_seconds * SECOND)
    judges = (use.health_name for use in monitor.definition.evaluators if use.name == evaluator)
    if monitor.paused or any(health_of(connection, name).resting_until for name in judges if name):
        raise _Undecided
    since = _latest_score(connection, monitor, evaluator, now - window, now) - window
    rows = sum_totals(connection, monitor.id, (since, None), ["evaluator", "status"])
    scored = [row for row in rows if (row.evaluator, row.status) == (evaluator, "scored")]
    if (count := sum(row.results for row in scored)) < rule.min_samples:
        raise _Undecided
    total = sum(row.passes if rule.metric == "pass_rate" else row.score_sum / SCORE_UNITS for row in scored)
    if (value := round(total / count, 9)) >= rule.below:
        clear = min(rule.below + _CLEAR_OF_THE_BAR * sqrt(rule.below * (1 - rule.below) / count), 1)
        if value < clear and _has_relapsed(connection, key, window, now):
            raise _Undecided
        return None
    shown = (
        f"pass rate {value:.1%}, below {rule.below:.1%}"
        if rule.metric == "pass_rate"
        else f"mean {value:.3g}, below {rule.below:g}"
    )
    return alarm_about(
        monitor,
        evaluator,
        f"{evaluator}: {shown.replace('.0%', '%')}, in {count:,} scores over {spelt_duration(window)}.",
        trace_ids=_failures(connection, monitor, evaluator, since),
        details={**rule.model_dump(exclude={"evaluator"}), "value": value, "samples": count},
    )


def _has_relapsed(connection: Connection, key: str, window: int, now: int) -> bool:
    """It fired again within a window of resolving, and less than a window ago. A rate at its bar would flap."""
    own = (alerts.c.kind == "threshold", alerts.c.key == key)
    fired_at = connection.scalar(select(alerts.c.fired_at).where(*own, alerts.c.resolved_at.is_(None)))
    if fired_at is None or now - fired_at >= window:
        return False
    return bool(connection.scalar(select(exists().where(*own, alerts.c.resolved_at > fired_at - window))))


def _latest_score(connection: Connection, monitor: Monitor, evaluator: str, since: int, now: int) -> int:
    totals = result_totals.c
    minute = connection.scalar(
        select(func.max(totals.start_time))
        .where(totals.grain == 60, totals.start_time > since - MINUTE)
        .where(*counting(monitor.id, {"evaluator": evaluator, "status": "scored"}))
    )
    if minute is None:
        raise _Undecided
    own = (results.c.monitor_id == monitor.id, results.c.evaluator == evaluator, results.c.status == "scored")
    in_it = select(results.c.start_time).where(*own, results.c.start_time.between(minute, minute + MINUTE))
    return min(connection.scalar(in_it.order_by(results.c.start_time.desc()).limit(1)) or now, now)


def _failures(connection: Connection, monitor: Monitor, evaluator: str, since: int) -> list[str]:
    query = (
        select(traces.c.trace_id)
        .join_from(results, traces)
        .where(results.c.monitor_id == monitor.id, results.c.start_time >= since, NOT_PASSED)
        .where(results.c.status == "scored", results.c.evaluator == evaluator)
        .order_by(results.c.start_time.desc())
    )
    return list(dict.fromkeys(trace_id.hex() for trace_id in connection.scalars(query.limit(_EXAMPLES))))
