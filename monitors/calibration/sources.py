"""A result has only the name that its monitor gave it. This records which evaluator and model that meant, and when."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, func, select

from tracegrade.monitors.calibration.tables import result_sources
from tracegrade.monitors.definition import EvaluatorUse
from tracegrade.monitors.tables import providers, results, runs
from tracegrade.store.columns import MAX_INTEGER


def note_sources(connection: Connection, monitor_id: int, uses: Sequence[EvaluatorUse]) -> None:
    """Call it whenever a monitor or its provider may have changed, with the monitor locked."""
    sources = result_sources.c
    current = select(sources.name, sources.evaluator, sources.model).where(
        sources.monitor_id == monitor_id, sources.until == MAX_INTEGER
    )
    noted = set(map(tuple, connection.execute(current)))
    if not (changed := {(use.name, use.evaluator, _judge_model(connection, use)) for use in uses} - noted):
        return
    # Storing a result touches its run, so no result so far is later than this.
    latest = connection.scalar(select(func.max(runs.c.updated_at)).where(runs.c.monitor_id == monitor_id)) or 0
    for name, evaluator, model in changed:
        own = {"monitor_id": monitor_id, "name": name}
        connection.execute(result_sources.update().filter_by(**own, until=MAX_INTEGER).values(until=latest))
        connection.execute(
            result_sources.insert().values(**own, evaluator=evaluator, model=model, since=latest, until=MAX_INTEGER)
        )


def came_from(source: Any) -> ColumnElement[bool]:
    """Whether a row of `results` of the source's monitor is its. Takes a row of `result_sources`, or its columns."""
    return and_(
        results.c.evaluator == source.name, results.c.created_at > source.since, results.c.created_at <= source.until
    )


def _judge_model(connection: Connection, use: EvaluatorUse) -> str | None:
    if use.provider_name is None:
        return None
    settings = connection.scalar(select(providers.c.settings).where(providers.c.name == use.provider_name))
    model: str | None = use.params["model"] or (settings or {}).get("model")
    return model
