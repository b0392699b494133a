"""What `tracegrade test` calls while it replays a suite."""

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from tracegrade.api.access.http import Calling
from tracegrade.api.access.suite_judges import refuse_own_models
from tracegrade.api.context import Context, Server
from tracegrade.suites import runs
from tracegrade.suites.plan import RunPlan
from tracegrade.suites.replayed import LastAnswer, Replayed
from tracegrade.suites.results import TrialResult
from tracegrade.suites.runs import Report
from tracegrade.suites.trials import Trials, begin_run

router = APIRouter(prefix="/suite-runs", tags=["Suites"])


class Begun(BaseModel):
    id: int


@router.post("", status_code=201)
def begin_suite_run(server: Server, caller: Calling, plan: RunPlan) -> Begun:
    """Check a run's evaluators, and register its trace and session ids as replays."""
    refuse_own_models(server.database, caller, plan.evaluators)
    with server.database.write() as connection:
        return Begun(id=begin_run(connection, plan, server.clock()))


@router.post("/{run_id}/trials")
async def grade_trial(server: Server, caller: Calling, run_id: int, replayed: Replayed) -> TrialResult:
    """Wait for a replayed thread's traces, evaluate them, and store the result."""
    lists = [replayed.evaluators, *(turn.case.evaluators for turn in replayed.turns)]
    await run_in_threadpool(refuse_own_models, server.database, caller, lists)
    return await _trials(server).grade(run_id, replayed)


@router.post("/{run_id}/answer")
async def await_answer(server: Server, run_id: int, replayed: Replayed) -> LastAnswer:
    """Wait for the traces of a thread so far, and give its last answer. For agents that stream."""
    return await _trials(server).last_answer(run_id, replayed)


@router.post("/{run_id}/finish")
def finish_suite_run(server: Server, run_id: int) -> Report:
    """Give the verdict. A trial with no result counts as not evaluated."""
    with server.database.read() as connection:
        decoded = runs.decode_results(connection, run_id)
    with server.database.write() as connection:
        return runs.finish_run(connection, run_id, server.clock(), decoded)


def _trials(server: Context) -> Trials:
    return Trials(server.database, server.loader, server.evaluation, server.clock, server.settling.more_settled)
