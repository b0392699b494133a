"""Read the traces that have new chunks, and bring their summaries up to date."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from msgspec import msgpack
from sqlalchemy import Connection, bindparam, select

from tracegrade.collector.chunk_store import READ_DELAY_PER_BYTE, TraceLoader, batch_length
from tracegrade.collector.replays import replays_among
from tracegrade.collector.summary import Summary, listing_of, summarise
from tracegrade.collector.tables import open_traces, services, settled_traces, summaries, trace_tags, traces, unread
from tracegrade.collector.tags import conversation_key
from tracegrade.collector.text_search import store_texts
from tracegrade.collector.traffic import count_traffic
from tracegrade.store.bulk import delete_where_in, insert_rows, one_of, replacing
from tracegrade.store.database import Database

_BATCH = 1000
_LANES = 16
_LANE = unread.c.trace_key // _BATCH % _LANES
_SUMMARY_UPDATE = replacing(summaries.c.keys()[1:])
_SERVICE_UPDATE = (
    "traces = services.traces + excluded.traces, spans = services.spans + excluded.spans, last_seen = "
    "CASE WHEN excluded.last_seen > services.last_seen THEN excluded.last_seen ELSE services.last_seen END"
)


def index_batch(
    database: Database, loader: TraceLoader, now: int, *, assisting: bool = False, lane: int | None = None
) -> int:
    """Returns how many traces it took. Doing a batch twice, even at the same time, changes nothing."""
    with database.read() as connection:
        due = assistants_share(connection, now) if assisting else _due(connection, now, unread.c.trace_key, lane=lane)
        if not due:
            return 0
        sizes = {key: size for key, size, _ in due}
        heard = {key: heard_at for key, _, heard_at in due}
        loaded = loader.load_in_any_order(connection, sizes)
    read = {key: summarise(trace, heard[key]) for key, trace in loaded}
    with database.write() as connection:
        waiting = _mark_read(connection, sizes, now)
        _store(connection, {key: read[key] for key in sorted(waiting & read.keys())}, heard)
    return len(due)


def lanes_with_work(connection: Connection, now: int) -> list[int]:
    """Stretches of keys take turns among a few lanes, so that workers can read side by side."""
    oldest = select(_LANE.label("lane")).where(unread.c.read_after <= now).order_by(unread.c.trace_key)
    return list(connection.scalars(select(oldest.limit(_LANES * _BATCH).subquery().c.lane).distinct()))


def assistants_share(connection: Connection, now: int) -> Sequence[Any]:
    """The newest traces waiting, beyond the next two batches that the worker will take from the oldest end."""
    reserved = 0
    for _ in range(2):
        if not (batch := _due(connection, now, unread.c.trace_key, after=reserved)):
            return []
        reserved = batch[-1].trace_key
    return _due(connection, now, unread.c.trace_key.desc(), after=reserved)


def _due(connection: Connection, now: int, order: Any, after: int = 0, lane: int | None = None) -> Sequence[Any]:
    query = select(unread.c.trace_key, unread.c.size, unread.c.heard_at)
    query = query.where(unread.c.read_after <= now, unread.c.trace_key > after)
    query = query if lane is None else query.where(_LANE.in_([lane]))
    due = connection.execute(query.order_by(order).limit(_BATCH)).all()
    return due[: batch_length(size for _, size, _ in due)]


def _mark_read(connection: Connection, sizes: dict[int, int], now: int) -> set[int]:
    """Returns those that were still waiting. The rest have been deleted, or read by another worker."""
    query = select(unread.c.trace_key, unread.c.size).where(one_of(unread.c.trace_key, sizes))
    current = connection.execute(query.order_by(unread.c.trace_key).with_for_update()).all()
    delete_where_in(connection, unread.c.trace_key, [key for key, size in current if size == sizes[key]])
    if grown := [key for key, size in current if size != sizes[key]]:
        later = now + unread.c.size * READ_DELAY_PER_BYTE
        connection.execute(unread.update().where(one_of(unread.c.trace_key, grown)).values(read_after=later))
    return {key for key, _ in current}


def _store(connection: Connection, read: dict[int, Summary], heard: dict[int, int]) -> None:
    before = _locked_summaries(connection, read)
    # A resend adds no record, so it changes nothing.
    grown = {key: new for key, new in read.items() if key not in before or new.records > before[key].records}
    reopened = {key: row for key, row in before.items() if key in grown}
    _write(connection, grown, reopened, heard)
    delete_where_in(connection, open_traces.c.trace_key, reopened)
    delete_where_in(connection, settled_traces.c.trace_key, reopened)
    insert_rows(connection, open_traces, [(key, new.whole, heard[key]) for key, new in grown.items()])


def rewrite_summaries(connection: Connection, read: dict[int, Summary]) -> None:
    """Replace summaries with new readings of the same records. A trace that has grown is left to the worker."""
    before = _locked_summaries(connection, read)
    same = {key: row for key, row in before.items() if row.records == read[key].records}
    _write(connection, {key: read[key] for key in same}, same, {key: row.heard_at for key, row in same.items()})


def withdraw_summaries(connection: Connection, rows: Sequence[Any]) -> None:
    """Take traces that are being deleted out of the tags and the services' counts."""
    going = {row.trace_key: row for row in rows}
    _store_tags(connection, {}, going)
    _count_services(connection, {}, going, {})


def _locked_summaries(connection: Connection, keys: Collection[int]) -> dict[int, Any]:
    query = select(summaries).where(one_of(summaries.c.trace_key, keys)).order_by(summaries.c.trace_key)
    return {row.trace_key: row for row in connection.execute(query.with_for_update(key_share=True))}


def _write(
    connection: Connection, changed: dict[int, Summary], replaced: dict[int, Any], heard: dict[int, int]
) -> None:
    if replays := replays_among(connection, {key: new.listing.session_id for key, new in changed.items()}):
        connection.execute(traces.update().where(one_of(traces.c.key, replays)).values(origin="replay"))
    replays.update(key for key, row in replaced.items() if row.is_replay)
    rows = [(*_row(key, new, replaced.get(key)), heard[key], key in replays) for key, new in changed.items()]
    upsert = f"(trace_key) {_SUMMARY_UPDATE}" if replaced else ""
    insert_rows(connection, summaries, rows, on_conflict=upsert)
    _store_tags(connection, changed, replaced)
    store_texts(connection, [(key, new.input, new.output) for key, new in changed.items()], replaced)
    _count_services(connection, changed, replaced, heard)
    count_traffic(connection, (new for key, new in changed.items() if key not in replays), replaced.values())


def _row(key: int, new: Summary, old: Any) -> tuple[Any, ...]:
    revision = old.revision + (new.records > old.records) if old else 1
    conversation = conversation_key(new.service, new.environment, new.listing.session_id)
    packed = msgpack.encode(new.listing), msgpack.encode(new.tags)
    return (
        key,
        revision,
        new.records,
        new.start_time,
        new.sample,
        new.service,
        new.version,
        new.environment,
        *packed,
        conversation,
    )


def _store_tags(connection: Connection, changed: dict[int, Summary], replaced: dict[int, Any]) -> None:
    new = {(tag, summary.start_time, key) for key, summary in changed.items() for tag in summary.tags}
    old = {(tag, row.start_time, key) for key, row in replaced.items() for tag in msgpack.decode(row.tags)}
    if gone := [dict(zip(trace_tags.c.keys(), row, strict=True)) for row in old - new]:
        connection.execute(
            trace_tags.delete().where(*(column == bindparam(column.key) for column in trace_tags.c)), gone
        )
    insert_rows(connection, trace_tags, sorted(new - old))


def _count_services(
    connection: Connection, changed: dict[int, Summary], replaced: dict[int, Any], heard: dict[int, int]
) -> None:
    in_service: Counter[str] = Counter()
    spans: Counter[str] = Counter()
    last_seen: dict[str, int] = {}
    for key, summary in changed.items():
        for name, count in summary.listing.spans_by_service.items():
            in_service[name] += 1
            spans[name] += count
            last_seen[name] = max(last_seen.get(name, 0), heard[key])
    for row in replaced.values():
        earlier = listing_of(row).spans_by_service
        in_service.subtract(earlier.keys())
        spans.subtract(earlier)
    rows = [(name, in_service[name], spans[name], last_seen.get(name, 0)) for name in sorted(in_service)]
    insert_rows(connection, services, rows, on_conflict=f"(name) DO UPDATE SET {_SERVICE_UPDATE}")
