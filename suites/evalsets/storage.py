"""Stored evalsets. A thread is a row of its own, so changing one does not rewrite the rest."""

from collections.abc import Collection, Sequence
from typing import Any

from pydantic import BaseModel, Field
from pydantic_core import from_json, to_json
from sqlalchemy import Connection, Select, func, select

from tracegrade.store.bulk import upsert_into
from tracegrade.store.errors import Conflict, Invalid, NotFound
from tracegrade.store.paging import Page, PageRequest, fetch_page
from tracegrade.store.times import Timestamp
from tracegrade.suites.evalsets.model import MAX_MEBIBYTES, MAX_THREADS, TOO_MANY_THREADS, Evalset, Thread
from tracegrade.suites.evalsets.tables import evalset_threads as threads
from tracegrade.suites.evalsets.tables import evalsets


class EvalsetSummary(BaseModel):
    name: str
    description: str
    threads: int
    turns: int
    unreviewed: int = Field(description="Threads that nobody has confirmed.")
    created_at: Timestamp
    updated_at: Timestamp


class ThreadRequest(PageRequest):
    reviewed: bool | None = None
    q: str | None = Field(None, max_length=200, description="Text anywhere in the thread's JSON.")


def list_evalsets(connection: Connection, page: PageRequest) -> Page[EvalsetSummary]:
    return fetch_page(connection, _summaries(), [evalsets.c.name], page, _summary, descending=False)


def summary_of(connection: Connection, name: str) -> EvalsetSummary:
    key = _evalset_row(connection, name).key
    return _summary(connection.execute(_summaries().where(evalsets.c.key == key)).one())


def get_evalset(connection: Connection, name: str) -> Evalset:
    row = _evalset_row(connection, name)
    rows = connection.execute(select(threads).where(threads.c.evalset_key == row.key).order_by(threads.c.key))
    found = list(map(_thread, rows))
    return Evalset.model_construct(name=name, description=row.description, ballerina=row.ballerina, threads=found)


def create_evalset(connection: Connection, evalset: Evalset, now: int) -> None:
    if not ensure_evalset(connection, evalset.name, now):
        raise Conflict(f"An evalset named '{evalset.name}' exists. Choose another name, or replace that one.")
    replace_evalset(connection, evalset, now)


def ensure_evalset(connection: Connection, name: str, now: int) -> bool:
    """Make it, empty, if it is new. Returns whether it was."""
    insert = upsert_into(connection, evalsets)
    blank = insert.values(name=name, description="", ballerina=None, created_at=now, updated_at=now)
    return connection.scalar(blank.on_conflict_do_nothing().returning(evalsets.c.key)) is not None


def replace_evalset(connection: Connection, evalset: Evalset, now: int) -> None:
    stored = _evalset_row(connection, evalset.name, lock=True)
    removed = connection.execute(threads.delete().where(threads.c.evalset_key == stored.key).returning(threads))
    before = {row.id: row for row in removed}
    if rows := [{"evalset_key": stored.key} | _values(thread, before.get(thread.id)) for thread in evalset.threads]:
        connection.execute(threads.insert(), rows)
    ballerina = evalset.ballerina or stored.ballerina
    _changed(connection, stored.key, now, description=evalset.description, ballerina=ballerina)


def delete_evalset(connection: Connection, name: str) -> None:
    connection.execute(evalsets.delete().where(evalsets.c.key == _locked(connection, name)))


def list_threads(connection: Connection, name: str, request: ThreadRequest) -> Page[Thread]:
    """The unreviewed first, and otherwise in the evalset's order."""
    query = select(threads).where(threads.c.evalset_key == _evalset_row(connection, name).key)
    if request.reviewed is not None:
        query = query.where(threads.c.reviewed == request.reviewed)
    if request.q:
        query = query.where(threads.c.document.icontains(to_json(request.q).decode()[1:-1], autoescape=True))
    return fetch_page(connection, query, [threads.c.reviewed, threads.c.key], request, _thread, descending=False)


def get_thread(connection: Connection, name: str, thread_id: str) -> Thread:
    return _thread(_thread_row(connection, _evalset_row(connection, name).key, thread_id))


def has_thread(connection: Connection, name: str, thread_id: str) -> bool:
    return _find_thread(connection, _evalset_row(connection, name).key, thread_id) is not None


def add_thread(connection: Connection, name: str, thread: Thread, now: int) -> None:
    key = _locked(connection, name)
    if _find_thread(connection, key, thread.id):
        raise Conflict(f"Evalset '{name}' has a thread '{thread.id}'. Choose another id, or change that one with PUT.")
    connection.execute(threads.insert().values(evalset_key=key, **_values(thread)))
    _changed(connection, key, now)


def replace_thread(connection: Connection, name: str, thread: Thread, now: int) -> None:
    key = _locked(connection, name)
    before = _thread_row(connection, key, thread.id)
    connection.execute(threads.update().where(threads.c.key == before.key).values(_values(thread, before)))
    _changed(connection, key, now)


def delete_thread(connection: Connection, name: str, thread_id: str, now: int) -> None:
    key = _locked(connection, name)
    connection.execute(threads.delete().where(threads.c.key == _thread_row(connection, key, thread_id).key))
    _changed(connection, key, now)


def review_threads(connection: Connection, name: str, thread_ids: Sequence[str], now: int) -> None:
    """Raises if an id is unknown, which undoes the transaction."""
    key = _locked(connection, name)
    chosen = threads.update().where(threads.c.evalset_key == key, threads.c.id.in_(thread_ids))
    found = set(connection.scalars(chosen.values(reviewed=True).returning(threads.c.id)))
    if unknown := [thread_id for thread_id in thread_ids if thread_id not in found]:
        raise _no_thread(unknown[0])
    _changed(connection, key, now)


def captured_from(connection: Connection, name: str, trace_id: str, others: Collection[str]) -> Thread | None:
    """Of the threads that were captured from a trace, the one that holds the most of `others`. Locks the evalset."""
    holders = select(threads).where(
        threads.c.evalset_key == _locked(connection, name), threads.c.source_traces.contains(trace_id)
    )
    found = map(_thread, connection.execute(holders.order_by(threads.c.key)))
    return max(found, key=lambda thread: len(set(thread.source_traces).intersection(others)), default=None)


def _summaries() -> Select[*tuple[Any, ...]]:
    def total(of: Any, name: str) -> Any:
        return select(func.coalesce(of, 0)).where(threads.c.evalset_key == evalsets.c.key).label(name)

    return select(
        *(evalsets.c.name, evalsets.c.description, evalsets.c.created_at, evalsets.c.updated_at),
        total(func.count(threads.c.key), "threads"),
        total(func.sum(threads.c.turns), "turns"),
        total(func.count(threads.c.key).filter(~threads.c.reviewed), "unreviewed"),
    )


def _summary(row: Any) -> EvalsetSummary:
    return EvalsetSummary.model_validate(row, from_attributes=True)


def _evalset_row(connection: Connection, name: str, lock: bool = False) -> Any:
    query = select(evalsets).where(evalsets.c.name == name)
    if (row := connection.execute(query.with_for_update() if lock else query).first()) is None:
        raise NotFound(f"There is no evalset named '{name[:128]}'.")
    return row


def _locked(connection: Connection, name: str) -> int:
    return int(_evalset_row(connection, name, lock=True).key)


def _find_thread(connection: Connection, key: int, thread_id: str) -> Any:
    return connection.execute(select(threads).where(threads.c.evalset_key == key, threads.c.id == thread_id)).first()


def _thread_row(connection: Connection, key: int, thread_id: str) -> Any:
    if (row := _find_thread(connection, key, thread_id)) is None:
        raise _no_thread(thread_id)
    return row


def _no_thread(thread_id: str) -> NotFound:
    return NotFound(f"The evalset has no thread '{thread_id[:256]}'.")


def _thread(row: Any) -> Thread:
    columns = {"reviewed": row.reviewed, "source_traces": row.source_traces.split()}
    return Thread.model_validate(from_json(row.document) | columns)


def _values(thread: Thread, before: Any = None) -> dict[str, Any]:
    thread = thread.in_place_of(_thread(before)) if before else thread
    document = thread.model_dump_json(exclude_defaults=True, exclude={"reviewed", "source_traces"})
    try:
        from_json(document)
    except ValueError:
        raise Invalid("threads", f"Thread '{thread.id}' is nested too deeply to be stored.") from None
    counts = {"turns": len(thread.turns), "size": len(document.encode())}
    traces = " ".join(thread.source_traces)
    return {"id": thread.id, "reviewed": thread.reviewed, "source_traces": traces, "document": document} | counts


def _changed(connection: Connection, key: int, now: int, **values: Any) -> None:
    """Raises if the change took the evalset past a limit, which undoes the transaction."""
    totals = select(func.count(), func.coalesce(func.sum(threads.c.size), 0)).where(threads.c.evalset_key == key)
    count, size = connection.execute(totals).one()
    if count > MAX_THREADS:
        raise Conflict(TOO_MANY_THREADS)
    if size > MAX_MEBIBYTES * 1024 * 1024:
        raise Conflict(f"An evalset holds at most {MAX_MEBIBYTES} MiB. Split it.")
    connection.execute(evalsets.update().where(evalsets.c.key == key).values(updated_at=now, **values))
