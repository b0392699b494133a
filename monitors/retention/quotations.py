"""Clear what quotes deleted traces from outside them: judges on other turns, and results that wait to be exported."""

from collections.abc import Callable, Collection, Mapping

from msgspec.structs import replace
from sqlalchemy import select

from tracegrade.collector.deletion import tagged_batches
from tracegrade.collector.tables import summaries, trace_tags
from tracegrade.monitors.calibration.tables import kept_verdicts, labels
from tracegrade.monitors.exports.outbox import Owed, packed, unpacked
from tracegrade.monitors.exports.tables import outbox
from tracegrade.monitors.monitor import select_monitors
from tracegrade.monitors.result_store import lock_revisions, replace_results
from tracegrade.monitors.retention.erased import Erased, Gap
from tracegrade.monitors.retention.erasing import forget_verdicts
from tracegrade.monitors.tables import results
from tracegrade.store.bulk import one_of
from tracegrade.store.database import Database

WITHHELD = "The judge's words were removed when an earlier turn of this conversation was deleted."

_OUTBOX_ROWS = 200


def clear_quotations(database: Database, erased: Erased, margin: int = 0) -> None:
    """Results made `margin` or more after a deletion never saw its traces."""
    with database.read() as connection:
        tags = one_of(trace_tags.c.tag, {gap.session_tag for gap in erased.gaps})
        going_on = set(connection.scalars(select(trace_tags.c.tag).where(tags).distinct()))
    turns: dict[int, int] = {}  # by key, the time up to which their results are affected
    later: dict[int, int] = {}
    for gap in (gap for gap in erased.gaps if gap.session_tag in going_on):
        cutoff = gap.erased_at + margin
        for keys in tagged_batches(database, gap.session_tag, summaries.c.conversation == gap.conversation):
            forget_verdicts(database, keys)
            later |= dict.fromkeys(_clear_turns(database, gap, keys, cutoff), cutoff)
            turns |= dict.fromkeys(keys, cutoff)

    def is_void(owed: Owed) -> bool:
        of_conversation = owed.level == "session" and owed.created_at < turns.get(owed.trace_key, 0)
        return owed.trace_key in erased.keys or of_conversation

    with database.read() as connection:
        queued = connection.scalars(select(outbox.c.id)).all()
    for start in range(0, len(queued), _OUTBOX_ROWS):
        _clear_outbox(database, queued[start : start + _OUTBOX_ROWS], is_void, later)


def _clear_turns(database: Database, gap: Gap, keys: Collection[int], cutoff: int) -> Collection[int]:
    """Results on the whole conversation go. Later turns keep their scores, and their keys are returned."""
    with database.write() as connection:
        scorers = [monitor.id for monitor in select_monitors(connection, lock=True) if not monitor.is_feedback]
        keys = lock_revisions(connection, keys)
        these = (one_of(results.c.trace_key, keys), results.c.created_at < cutoff)
        whole = select(results.c.id, results.c.monitor_id).where(*these, results.c.level == "session")
        going = {row.id: row.monitor_id for row in connection.execute(whole) if row.monitor_id in scorers}
        for monitor_id in set(going.values()):
            replace_results(connection, monitor_id, dict.fromkeys(keys, ()), lambda row: row.id not in going)

        after_the_gap = (one_of(summaries.c.trace_key, keys), summaries.c.start_time >= gap.start_time)
        later = connection.scalars(select(summaries.c.trace_key).where(*after_the_gap)).all()
        judged = results.update().where(*these, one_of(results.c.trace_key, later), results.c.prompt.is_not(None))
        connection.execute(judged.values(prompt=None, reply=None, explanation=WITHHELD))

        kept, in_time = kept_verdicts.c, kept_verdicts.c.created_at < cutoff
        on_whole = select(labels.c.id).where(one_of(labels.c.trace_key, keys), labels.c.level == "session")
        connection.execute(kept_verdicts.delete().where(kept.label_id.in_(on_whole), in_time))
        on_later = kept.label_id.in_(select(labels.c.id).where(one_of(labels.c.trace_key, later)))
        of_judges = kept_verdicts.update().where(on_later, in_time, kept.model.is_not(None))
        connection.execute(of_judges.values(explanation=WITHHELD))
    return later


def _clear_outbox(
    database: Database, ids: Collection[int], is_void: Callable[[Owed], bool], later: Mapping[int, int]
) -> None:
    def cleared(payload: bytes) -> list[Owed] | None:
        """None if nothing changes."""
        before = unpacked(payload)
        after = [
            replace(owed, explanation=WITHHELD) if owed.created_at < later.get(owed.trace_key, 0) else owed
            for owed in before
            if not is_void(owed)
        ]
        return None if after == before else after

    with database.read() as connection:
        rows = connection.execute(select(outbox.c.id, outbox.c.payload).where(one_of(outbox.c.id, ids))).all()
    for row_id in [row.id for row in rows if cleared(row.payload) is not None]:
        with database.write() as connection:
            this = outbox.c.id == row_id
            payload = connection.scalar(select(outbox.c.payload).where(this).with_for_update())
            if payload is None or (left := cleared(payload)) is None:
                continue
            rewritten = outbox.update().values(events=len(left), payload=packed(left))
            connection.execute((rewritten if left else outbox.delete()).where(this))
