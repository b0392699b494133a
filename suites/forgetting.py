"""What suite runs hold of traces that are deleted, and runs that are past the retention age."""

import json
from collections.abc import Collection
from contextlib import suppress

import zstandard
from sqlalchemy import func, select

from tracegrade.collector.tables import traces
from tracegrade.store.bulk import one_of
from tracegrade.store.database import Database
from tracegrade.store.errors import NotFound
from tracegrade.store.times import DAY
from tracegrade.suites.history import delete_run
from tracegrade.suites.results import TrialResult
from tracegrade.suites.tables import suite_runs, suite_trials

REMOVED = "This trial's turns were removed when one of its traces was deleted."

_LONGEST_RUN = 3 * DAY  # more than a run's ids stay registered


def forget_replays(database: Database, keys: Collection[int]) -> None:
    """A trial keeps its status. All its turns go, since each may quote those before it."""
    trial = suite_trials.c
    with database.read() as connection:
        query = select(traces.c.trace_id, traces.c.received_at)
        replays = connection.execute(query.where(one_of(traces.c.key, keys), traces.c.origin == "replay")).all()
        if not replays:
            return
        trace_ids, times = {row.trace_id.hex() for row in replays}, [row.received_at for row in replays]
        near = suite_runs.c.started_at.between(min(times) - _LONGEST_RUN, max(times) + _LONGEST_RUN)
        graded = select(trial.run_id, trial.session_id, trial.result).join(suite_runs)
        emptied = {
            (row.run_id, row.session_id): _emptied(TrialResult(**fields))
            for row in connection.execute(graded.where(near, trial.result.is_not(None)))
            for fields in [json.loads(zstandard.decompress(row.result))]
            if any(trace_ids.intersection(turn["trace_ids"]) for turn in fields["turns"])
        }
    with database.write() as connection:
        for (run_id, session_id), result in emptied.items():
            connection.execute(
                suite_trials.update().filter_by(run_id=run_id, session_id=session_id), {"result": result}
            )


def expire_suite_runs(database: Database, before: int) -> bool:
    """Deletes one, and returns whether there was any."""
    with database.read() as connection:
        old = select(suite_runs.c.id).where(func.coalesce(suite_runs.c.finished_at, suite_runs.c.started_at) < before)
        run_id = connection.scalar(old.order_by(suite_runs.c.id).limit(1))
    if run_id is not None:
        with suppress(NotFound), database.write() as connection:
            delete_run(connection, run_id)
    return run_id is not None


def _emptied(result: TrialResult) -> bytes:
    emptied = result.model_copy(update={"turns": [], "findings": [], "explanation": REMOVED})
    return zstandard.compress(emptied.model_dump_json().encode())
