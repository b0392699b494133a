"""Alerts that say Tracegrade cannot see, as against that an agent got worse."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from sqlalchemy import Connection, exists, func, select

from tracegrade.collector.tables import services, summaries, trace_tags
from tracegrade.collector.tags import tag
from tracegrade.monitors.alerts.alert import Alarm, Kind, alarm_about, firing, key_of, reconcile
from tracegrade.monitors.monitor import Monitor, select_monitors
from tracegrade.monitors.provider_health import health_of
from tracegrade.monitors.tables import Stage, pending_judgements, runs
from tracegrade.monitors.totals import sum_totals
from tracegrade.store.database import Database
from tracegrade.store.times import DAY, MINUTE, spelt_duration, to_rfc3339

Findings = Iterator[tuple[str, Alarm | None]]

_LATELY = 15 * MINUTE
_LEAST_ERRORS = 5
_PROVIDERS_OWN = ("judge_unreachable", "judge_rejected", "over_budget")  # each has an alert of its own
_BEHIND = 10 * MINUTE
_QUIET = 10 * MINUTE
_SLOT = 5 * MINUTE
_BUSY_SLOTS = 6
_BUSY_TRACES_A_SLOT = 5
_GIBIBYTE = 1024**3
_QUEUE = pending_judgements.c


def check_health(database: Database, listening_since: int, now: int) -> None:
    of_monitors: dict[Kind, Callable[[Connection, Monitor, int], Findings]] = {
        "judge_failing": _failing_judges,
        "budget_spent": _spent_budget,
        "monitor_behind": _backlog,
    }
    found: dict[Kind, dict[str, Alarm | None]] = {kind: {} for kind in of_monitors}
    with database.read() as connection:
        for monitor in select_monitors(connection):
            for kind, check in of_monitors.items() if not monitor.paused else ():
                for key, alarm in check(connection, monitor, now):
                    found[kind][key] = found[kind].get(key) or alarm
        found["service_quiet"] = dict(_quiet_services(connection, listening_since, now))
        if database.is_sqlite:
            found["disk_full"] = dict(_full_disk(connection, Path(database.location).parent))
    for kind, findings in found.items():
        reconcile(database, kind, findings, now)


def _failing_judges(connection: Connection, monitor: Monitor, now: int) -> Findings:
    yield from _failing_providers(connection, monitor, now)
    yield from _erring_evaluators(connection, monitor, now)


def _failing_providers(connection: Connection, monitor: Monitor, now: int) -> Findings:
    for use in (use for use in monitor.definition.evaluators if use.health_name):
        health, alarm = health_of(connection, str(use.health_name)), None
        owed = (
            _QUEUE.monitor_id == monitor.id,
            _QUEUE.evaluator == use.name,
            _QUEUE.stage.in_((Stage.HELD, Stage.FAILED)),
        )
        has_lasted = health.since and now - health.since > MINUTE and connection.scalar(select(exists().where(*owed)))
        if health.resting_until or has_lasted:
            message = f"Provider {health.provider} is failing, so its judges give no scores. {health.explanation}"
            alarm = Alarm(subject=health.provider, message=message, details={"reason": health.reason})
        yield key_of("provider", health.provider), alarm


def _erring_evaluators(connection: Connection, monitor: Monitor, now: int) -> Findings:
    counts: dict[str, Counter[str | None]] = {str(use.name): Counter() for use in monitor.definition.evaluators}
    for row in sum_totals(
        connection, monitor.id, ((now - _LATELY) // MINUTE * MINUTE, None), ["evaluator", "status", "reason"]
    ):
        if row.evaluator in counts and row.status != "skipped" and row.reason not in _PROVIDERS_OWN:
            counts[row.evaluator][row.reason] += row.results
    for use in monitor.definition.evaluators:
        scored, errors, alarm = counts[str(use.name)].pop(None, 0), counts[str(use.name)], None
        is_providers = use.health_name and health_of(connection, use.health_name).since
        if errors.total() >= max(_LEAST_ERRORS, scored) and not is_providers:
            ((reason, _),) = errors.most_common(1)
            message = f"{use.name} gives more errors than scores in monitor {monitor.name}, mostly {reason}."
            alarm = alarm_about(monitor, str(use.name), message, details={"reason": reason})
        yield key_of("evaluator", monitor.id, use.name), alarm


def _spent_budget(connection: Connection, monitor: Monitor, _now: int) -> Findings:
    names = [use.name for use in monitor.definition.evaluators if use.health_name]
    owed = exists().where(
        _QUEUE.monitor_id == monitor.id, _QUEUE.evaluator.in_(names), _QUEUE.stage == Stage.OVER_BUDGET
    )
    message = (
        f"Monitor {monitor.name} has spent its daily budget, and has judgements waiting. Raise it, or sample less."
    )
    yield (
        key_of(monitor.id),
        alarm_about(monitor, monitor.name, message) if names and connection.scalar(select(owed)) else None,
    )


def _backlog(connection: Connection, monitor: Monitor, now: int) -> Findings:
    """Only new traces count. Scoring the past may rightly take long, and so may a conversation."""
    waiting = select(_QUEUE.run_id).where(
        _QUEUE.run_id == runs.c.id, _QUEUE.stage == Stage.NEW, _QUEUE.conversation.is_(None)
    )
    old = (runs.c.monitor_id == monitor.id, runs.c.trigger == "schedule", runs.c.created_at < now - _BEHIND)
    first_owed = select(func.min(_QUEUE.run_id)).where(_QUEUE.monitor_id == monitor.id, _QUEUE.stage == Stage.NEW)
    is_behind = connection.scalar(select(exists().where(*old, runs.c.reading))) or (
        (first := connection.scalar(first_owed))
        and connection.scalar(select(exists().where(*old, runs.c.id >= first, waiting.exists())))
    )
    message = (
        f"Monitor {monitor.name} is over {spelt_duration(_BEHIND)} behind its traces. "
        "Raise its provider's limits, or sample less."
    )
    yield key_of(monitor.id), alarm_about(monitor, monitor.name, message) if is_behind else None


def _quiet_services(connection: Connection, listening_since: int, now: int) -> Findings:
    already = firing(connection, "service_quiet")
    for name, last_seen in connection.execute(
        select(services.c.name, services.c.last_seen).where(services.c.traces > 0)
    ):
        key, silence = key_of(name), now - last_seen
        if key in already:
            is_quiet = last_seen <= already[key].fired_at - _QUIET and silence < 7 * DAY
        else:
            listened = now - max(last_seen, listening_since)  # time that the server was down is not quiet
            is_quiet = _QUIET <= listened < 2 * _QUIET and _should_be_busy(connection, name, last_seen, now)
        message = f"{name} was busy, and has sent no trace since {to_rfc3339(last_seen // MINUTE * MINUTE)}."
        yield key, Alarm(service=name, subject=name, message=message) if is_quiet else None


def _should_be_busy(connection: Connection, service: str, last_seen: int, now: int) -> bool:
    """It was steadily busy until it stopped, and it does not simply stop at this time of day."""

    def traces_in(start: int, end: int) -> int:
        own = (trace_tags.c.tag == tag("service", service), trace_tags.c.start_time.between(start, end))
        live = select(trace_tags.c.trace_key).where(
            *own, summaries.c.trace_key == trace_tags.c.trace_key, ~summaries.c.is_replay
        )
        return len(connection.execute(live.limit(_BUSY_TRACES_A_SLOT)).all())

    slots = (last_seen - index * _SLOT for index in range(_BUSY_SLOTS))
    if not all(traces_in(end - _SLOT, end) == _BUSY_TRACES_A_SLOT for end in slots):
        return False
    was_there_yesterday = traces_in(0, last_seen - DAY)
    return not was_there_yesterday or bool(traces_in(last_seen - DAY + _SLOT, now - DAY + _SLOT))


def _full_disk(connection: Connection, folder: Path) -> Findings:
    disk, key = shutil.disk_usage(folder), key_of("data")
    least = min(max(disk.total // 20, _GIBIBYTE // 2), 5 * _GIBIBYTE, disk.total // 5)
    is_full = disk.free < least * (1.5 if firing(connection, "disk_full") else 1)
    message = f"The database's disk has {disk.free / _GIBIBYTE:.1f} GiB free. When it is full, exports are refused."
    yield key, Alarm(subject="disk", message=message) if is_full else None
