"""Give, list and delete labels: what an evaluator should have said of a trace, run, call or conversation."""

from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from tracegrade.collector.chunk_store import TraceLoader
from tracegrade.collector.lookup import read_trace
from tracegrade.collector.model import Trace
from tracegrade.collector.tables import traces
from tracegrade.evaluators.targets import Level, Target
from tracegrade.monitors.calibration.tables import labels, result_sources
from tracegrade.monitors.calibration.verdicts import keep_verdicts_on
from tracegrade.monitors.catalogue import Entry, find_entry, unknown_evaluator
from tracegrade.monitors.fields import TraceId
from tracegrade.monitors.references import AMBIGUOUS, Subject, latest_turns
from tracegrade.monitors.tables import monitors
from tracegrade.store.bulk import insert_rows, replacing
from tracegrade.store.columns import MAX_INTEGER
from tracegrade.store.errors import Invalid, NotFound
from tracegrade.store.paging import Page, PageRequest, fetch_page
from tracegrade.store.times import Timestamp

LABELS = select(labels, traces.c.trace_id).join_from(labels, traces)

_PARTS: dict[Level, str] = {"agent": "agent run", "llm": "LLM call"}


class NewLabel(Subject):
    evaluator: str = Field(max_length=256, description="An evaluator, or what a monitor calls it.")
    monitor: str | None = Field(None, max_length=128, description="The monitor in which `evaluator` is that name.")
    span_id: str | None = Field(None, max_length=16, description="Of an agent run or an LLM call, as in a result.")
    level: Level | None = Field(None, description="By default, the first of the evaluator's that fits.")
    passed: bool
    comment: str | None = Field(None, max_length=4000)
    author: str | None = Field(None, max_length=256)


class StoredLabel(BaseModel):
    id: int
    evaluator: str
    level: Level
    trace_id: str = Field(description="Of a conversation, its latest turn when it was labelled.")
    span_id: str | None
    target: str | None = Field(description="The agent's name, the model, or the session id.")
    passed: bool
    comment: str | None
    author: str | None
    labelled_at: Timestamp


class LabelRequest(PageRequest):
    evaluator: str | None = None
    trace_id: TraceId | None = None
    passed: bool | None = None
    author: str | None = None


def checked_label(connection: Connection, loader: TraceLoader, new: NewLabel) -> dict[str, Any]:
    """The row to save. This reads the trace, so it comes before the write begins."""
    new.check()
    entry = _evaluator(connection, new)
    if new.session_id:
        where = _on_conversation(connection, new, _level(entry, new, ("session",)))
    else:
        stored, trace = read_trace(connection, loader, str(new.trace_id))
        level, target = _target(entry, new, trace)
        where = {"level": level, "trace_key": stored.key, "span_id": target.span_id, "target": target.label}
        if level == "session":
            if stored.conversation is None:
                raise Invalid("trace_id", "The trace has no session id, so it is part of no conversation.")
            where = _on_conversation(connection, Subject(session_id=trace.session_id), level, stored.conversation)
    said = new.model_dump(include={"passed", "comment", "author"})
    row = {"evaluator": entry.name, "span_id": None, "conversation": None, **where, **said}
    return row | {"place": place_of(row["level"], row["conversation"] or row["trace_key"], row["span_id"])}


def save_label(connection: Connection, checked: dict[str, Any], now: int) -> StoredLabel:
    """In place of the target's earlier label. If a conversation has gone on, the verdicts on the shorter one go too."""
    same = (labels.c.evaluator == checked["evaluator"], labels.c.place == checked["place"])
    connection.execute(labels.delete().where(*same, labels.c.trace_key != checked["trace_key"]))
    row = checked | {"labelled_at": now}
    on_conflict = f"(evaluator, place) {replacing(row)}"
    insert_rows(connection, labels, [tuple(row.values())], columns=list(row), on_conflict=on_conflict)
    saved = connection.execute(LABELS.where(*same)).one()
    keep_verdicts_on(connection, saved.id)  # a run that is under way may be about to replace them
    return label_in(saved)


def list_labels(connection: Connection, request: LabelRequest) -> Page[StoredLabel]:
    wanted = request.model_dump(include={"evaluator", "passed", "author"}, exclude_none=True)
    query = LABELS.where(*(labels.c[column] == value for column, value in wanted.items()))
    if request.trace_id:
        query = query.where(traces.c.trace_id == bytes.fromhex(request.trace_id))
    return fetch_page(connection, query, [labels.c.id], request, label_in)


def delete_label(connection: Connection, label_id: int) -> None:
    if not 0 < label_id <= MAX_INTEGER or not connection.execute(labels.delete().filter_by(id=label_id)).rowcount:
        raise NotFound(f"There is no label {label_id}.")


def label_in(row: Any) -> StoredLabel:
    return StoredLabel(**{**row._mapping, "trace_id": row.trace_id.hex()})


def place_of(level: str, trace_or_conversation: int, span_id: str | None) -> str:
    return f"{level}:{trace_or_conversation}:{span_id or ''}"


def _evaluator(connection: Connection, new: NewLabel) -> Entry:
    """An evaluator's own name comes before a monitor's name for another, unless that monitor is given."""
    if new.monitor is None and (entry := find_entry(connection, new.evaluator)):
        return entry
    called_so = select(result_sources.c.evaluator).filter_by(name=new.evaluator, until=MAX_INTEGER)
    if new.monitor is not None:
        called_so = called_so.join_from(result_sources, monitors).where(monitors.c.name == new.monitor)
    names = sorted(set(connection.scalars(called_so)))
    if len(names) > 1:
        raise Invalid("monitor", f"Monitors give this name to {' and '.join(names)}. Say which monitor is meant.")
    if names and (entry := find_entry(connection, names[0])):
        return entry
    if new.monitor is not None:
        raise Invalid("monitor", f"No monitor named '{new.monitor}' has an evaluator called '{new.evaluator}'.")
    raise unknown_evaluator(connection, new.evaluator)


def _level(entry: Entry, new: NewLabel, fitting: tuple[Level, ...]) -> Level:
    for level in entry.levels:
        if level in fitting and new.level in (None, level):
            return level
    if new.level not in (None, *entry.levels):
        raise Invalid("level", entry.runs_at)
    mend = "Only an agent run or an LLM call has a span_id, and only a conversation a session_id."
    raise Invalid("session_id" if new.session_id else "span_id", f"{entry.runs_at} {mend}")


def _target(entry: Entry, new: NewLabel, trace: Trace) -> tuple[Level, Target]:
    """With no span id, the agent and llm levels take the trace's only run or call."""
    whole: tuple[Level, ...] = ("trace", "session")
    if new.span_id is None and any(level in whole and new.level in (None, level) for level in entry.levels):
        return _level(entry, new, whole), Target(trace)
    first = _level(entry, new, tuple(_PARTS))
    parts: dict[Level, list[Target]] = {
        "agent": [Target(trace, run) for run in trace.agents],
        "llm": [Target(trace, call=call) for call in trace.llm_calls],
    }
    for level in (level for level in entry.levels if new.level in (None, level)):
        found = [part for part in parts.get(level, []) if not new.span_id or part.span_id == new.span_id.lower()]
        if len(found) == 1:
            return level, found[0]
    if not parts[first]:
        raise Invalid("trace_id", f"The trace has no {_PARTS[first]}.")
    ids = ", ".join(f"{part.span_id} ({part.label})" for part in parts[first][:10])
    raise Invalid("span_id", f"Give the span id of one {_PARTS[first]} of the trace: {ids}.")


def _on_conversation(
    connection: Connection, subject: Subject, level: Level, conversation: int | None = None
) -> dict[str, Any]:
    if not (turns := latest_turns(connection, subject, conversation)):
        raise NotFound(f"No conversation with the session id '{str(subject.session_id)[:128]}' has been received.")
    if len(turns) > 1:
        raise Invalid("service", AMBIGUOUS)
    (turn,) = turns
    return {
        "level": level,
        "trace_key": turn.trace_key,
        "target": subject.session_id,
        "conversation": turn.conversation,
    }
