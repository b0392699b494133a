"""Evaluators' verdicts on runs. Only scores count, and only those of an evaluator as it now is."""

from collections.abc import Iterable
from functools import cache
from itertools import chain
from typing import NamedTuple

from sqlalchemy import Connection, select

from tracegrade.monitors.alerts.alert import key_of
from tracegrade.monitors.calibration.tables import result_sources
from tracegrade.monitors.checks import resolve_checks
from tracegrade.monitors.drift.signals import Run, Signal
from tracegrade.monitors.monitor import Monitor, select_monitors
from tracegrade.monitors.tables import monitors, results
from tracegrade.store.bulk import one_of
from tracegrade.store.columns import MAX_INTEGER


class _Edition(NamedTuple):
    signal: Signal
    made_with: tuple[int, str, str]  # the evaluator's version, params and level
    since: int  # when its name last came to mean another evaluator or judge model


def add_verdicts(connection: Connection, runs: Iterable[Run]) -> None:
    """A run passes an evaluator if all of its results do."""
    by_key = {run.key: run for run in runs}
    wanted = ("monitor_id", "trace_key", "evaluator", "passed", "created_at", "evaluator_version", "params", "level")
    query = select(*(results.c[name] for name in wanted)).where(one_of(results.c.trace_key, by_key))

    @cache
    def of_monitor(monitor_id: int) -> tuple[str, dict[str, _Edition]] | None:
        found = select_monitors(connection, monitors.c.id == monitor_id)
        return next(((monitor.name, _editions(connection, monitor)) for monitor in found), None)

    # A few rows at a time: holding them all costs more, in garbage collection, than reading them.
    rows = chain.from_iterable(connection.execute(query.where(results.c.status == "scored")).partitions(100))
    for monitor_id, key, evaluator, passed, created_at, version, params, level in rows:
        if not (monitor := of_monitor(monitor_id)):  # deleted meanwhile
            continue
        name, editions = monitor
        if not editions:  # applications post its scores
            signal = Signal("pass_rate", evaluator, name)
        elif (its := editions.get(evaluator)) and its.made_with == (version, params, level) and created_at > its.since:
            signal = its.signal
        else:
            continue
        run = by_key[key]
        run.verdicts = run.verdicts or {}
        run.verdicts[signal] = passed and run.verdicts.get(signal, True)


def is_current(connection: Connection, signal: Signal) -> bool:
    """False once a pass rate's evaluator has been edited or removed."""
    for monitor in select_monitors(connection, monitors.c.name == signal.monitor):
        editions = _editions(connection, monitor)
        return not editions or any(edition.signal == signal for edition in editions.values())
    return False


def _editions(connection: Connection, monitor: Monitor) -> dict[str, _Edition]:
    editions = {}
    sources = select(result_sources.c.name, result_sources.c.since).filter_by(monitor_id=monitor.id, until=MAX_INTEGER)
    changed_at = dict(connection.execute(sources).all())
    for check in resolve_checks(connection, monitor.definition):
        since = changed_at.get(check.name, 0)
        made_with = (check.version, check.params_json, check.level)
        signal = Signal("pass_rate", check.name, monitor.name, key_of(monitor.id, made_with, since))
        editions[check.name] = _Edition(signal, made_with, since)
    return editions
