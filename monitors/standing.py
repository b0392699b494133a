"""Where a trace stands with each monitor, so that there is always an answer to "why is there no score?"."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import Connection, bindparam, select

from tracegrade.collector.lookup import StoredTrace
from tracegrade.collector.tables import summaries
from tracegrade.monitors.monitor import Monitor, select_monitors
from tracegrade.monitors.tables import Stage, pending_judgements, runs

State = Literal["pending", "done", "sampled_out", "filtered_out", "out_of_range", "paused"]

_EXCLUSIONS: dict[Any, str] = {
    "out_of_range": "The trace started outside the monitor's start and end.",
    "filtered_out": "The trace does not match the monitor's filter.",
    "sampled_out": "The trace is not in the monitor's sample.",
}
_A_REPLAY = "The trace is a suite's replay, which monitors leave out."
_AWAITING_A_JUDGE = select(pending_judgements.c.monitor_id).where(
    pending_judgements.c.trace_key == bindparam("key"),
    pending_judgements.c.stage == Stage.NEW,
    pending_judgements.c.conversation.is_(None),
)
_AWAITING_A_RUN = select(runs.c.monitor_id).where(
    runs.c.reading, runs.c.cursor < bindparam("seq"), runs.c.to_seq.is_(None) | (runs.c.to_seq >= bindparam("seq"))
)


class Standing(BaseModel):
    name: str
    state: State
    explanation: str | None = None


def standings(connection: Connection, trace: StoredTrace, results: Sequence[Any]) -> list[Standing]:
    monitors = [monitor for monitor in select_monitors(connection) if not monitor.is_feedback]
    if not monitors:
        return []
    judging = set(connection.scalars(_AWAITING_A_JUDGE, {"key": trace.key}))
    reading = set(connection.scalars(_AWAITING_A_RUN, {"seq": trace.seq or 0}))

    def standing(monitor: Monitor) -> tuple[State, str | None]:
        own = [result for result in results if result.monitor_id == monitor.id]
        follows_conversation = monitor.scores_conversations and trace.conversation is not None
        is_scored = bool(own)
        if not monitor.takes_arrival(trace.key) and not is_scored:
            side = "after this past" if monitor.is_past else "before this future"
            return "out_of_range", f"The trace was first received {side} monitor was made."
        if not trace.is_settled:
            return _waiting(monitor, "The trace is still open: more spans may come.")
        if not is_scored and (state := _exclusion(connection, monitor, trace)):
            return state, _A_REPLAY if trace.origin == "replay" else _EXCLUSIONS[state]
        if monitor.id in reading or (monitor.cursor is not None and monitor.cursor < (trace.seq or 0)):
            return _waiting(monitor, "The monitor has not reached the trace yet.")
        if monitor.id in judging:
            return _waiting(monitor, "A judge or a code evaluator has not answered yet.")
        current = {result.evaluator for result in own if result.revision == trace.revision}
        return "done" if current or follows_conversation else "out_of_range", _gaps(monitor, trace, current)

    return [
        Standing(name=monitor.name, state=state, explanation=explanation)
        for monitor in monitors
        for state, explanation in [standing(monitor)]
    ]


def _waiting(monitor: Monitor, explanation: str) -> tuple[State, str]:
    return ("paused", "The monitor will catch up when it is resumed.") if monitor.paused else ("pending", explanation)


def _gaps(monitor: Monitor, trace: StoredTrace, current: set[str]) -> str | None:
    """Why some of the monitor's evaluators have no result on the trace as it is now."""
    unsampled: list[str] = []
    missed: list[str] = []
    elsewhere: list[str] = []
    for use in monitor.definition.evaluators:
        if use.name not in current:
            absent = elsewhere if use.level == "session" and trace.conversation is not None else missed
            (absent if (trace.sample or 0) < monitor.sample_limit(use) else unsampled).append(str(use.name))
    causes = {
        "The trace is not in the sample of {}.": unsampled,
        "The conversation is scored by {} once it is idle, and its last turn holds the result.": elsewhere,
        "No current result from {}: the trace's run was cancelled, or came before an edit. Rerun that run.": missed,
    }
    return " ".join(cause.format(", ".join(names)) for cause, names in causes.items() if names) or None


def _exclusion(connection: Connection, monitor: Monitor, trace: StoredTrace) -> Any:
    conditions = monitor.conditions(connection)
    met = connection.execute(select(*conditions.values()).where(summaries.c.trace_key == trace.key)).one()
    return next((state for state, is_met in zip(conditions, met, strict=True) if not is_met), None)
