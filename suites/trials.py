"""The server's side of a replay: register its ids, wait for its traces, and grade each trial."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from tracegrade.collector.chunk_store import TraceLoader
from tracegrade.collector.replays import register_replays
from tracegrade.monitors.checks import Check, resolve_uses
from tracegrade.monitors.direct import DirectEvaluation
from tracegrade.store.database import Database
from tracegrade.store.errors import Invalid
from tracegrade.store.times import SECOND
from tracegrade.suites import runs
from tracegrade.suites.grading import TracedTurn, grade_trial
from tracegrade.suites.matching import Match, match_traces, unlinked_services
from tracegrade.suites.plan import PlannedTrial, RunPlan
from tracegrade.suites.replayed import Fault, LastAnswer, Replayed
from tracegrade.suites.results import TrialResult

_SETTLING_SECONDS = 120
_EXPORT_SECONDS = 7  # for what an agent still holds when it replies: SDKs export every 5 s
_NEVER_RAN = ("agent_unreachable", "agent_refused")


def begin_run(connection: Connection, plan: RunPlan, now: int) -> int:
    for index, uses in enumerate(plan.evaluators):
        resolve_uses(connection, uses, f"evaluators[{index}]", has_case=True)
    trace_ids = [trace_id for trial in plan.trials for trace_id in trial.trace_ids]
    register_replays(connection, trace_ids, [trial.session_id for trial in plan.trials], now)
    return runs.start_run(connection, plan, now)


@dataclass(frozen=True, slots=True)
class Trials:
    database: Database
    loader: TraceLoader
    evaluation: DirectEvaluation
    clock: Callable[[], int]
    more_settled: Callable[[float], Awaitable[None]]  # returns when a trace may have settled, or after these seconds

    async def grade(self, run_id: int, replayed: Replayed) -> TrialResult:
        planned, turns, session_checks = await self._traced(run_id, replayed)
        result = await grade_trial(self.evaluation, planned, replayed, turns, session_checks)
        await asyncio.to_thread(self._record, run_id, result)
        return result

    async def last_answer(self, run_id: int, replayed: Replayed) -> LastAnswer:
        _, turns, _ = await self._traced(run_id, replayed)
        return LastAnswer(answer=turns[-1].trace.output if turns and turns[-1].trace else None)

    async def _traced(self, run_id: int, replayed: Replayed) -> tuple[PlannedTrial, list[TracedTurn], list[Check]]:
        planned = await asyncio.to_thread(self._planned, run_id, replayed)
        started, replied_at = time.monotonic(), self.clock()
        while True:
            match = await asyncio.to_thread(self._match, planned, replayed)
            if (left := started + _patience(match, replayed, replied_at) - time.monotonic()) <= 0:
                return planned, *await asyncio.to_thread(self._read, match, replayed)
            await self.more_settled(left)

    def _planned(self, run_id: int, replayed: Replayed) -> PlannedTrial:
        with self.database.read() as connection:
            planned = runs.planned_trial(connection, run_id, replayed.session_id)
        is_cut_short = replayed.fault or any(turn.fault for turn in replayed.turns)
        if len(replayed.turns) > len(planned.trace_ids) or not (replayed.turns or is_cut_short):
            raise Invalid("turns", f"The plan has {len(planned.trace_ids)} for this trial.")
        return planned

    def _match(self, planned: PlannedTrial, replayed: Replayed) -> Match:
        with self.database.read() as connection:
            return match_traces(connection, planned.session_id, planned.trace_ids, replayed.turns)

    def _read(self, match: Match, replayed: Replayed) -> tuple[list[TracedTurn], list[Check]]:
        turns = []
        with self.database.read() as connection:
            shared = resolve_uses(connection, replayed.evaluators, "evaluators", has_case=True)
            for index, (sent, found) in enumerate(zip(replayed.turns, match.by_turn, strict=True)):
                checks: Sequence[Check] = [check for check in shared if check.level != "session"]
                if own := sent.case.evaluators:
                    checks = resolve_uses(connection, own, f"turns[{index}].case.evaluators", has_case=True)
                trace_ids = [row.trace_id.hex() for row in found]
                if found and match.is_settled:
                    trace = self.loader.load_as_one(connection, [row.key for row in found])
                    trace.overhear(sent.case.message, sent.answer)
                    turns.append(TracedTurn(sent, checks, trace_ids, trace))
                else:
                    turns.append(
                        TracedTurn(sent, checks, trace_ids, None, self._absence(connection, match, index, replayed))
                    )
        return turns, [check for check in shared if check.level == "session"]

    def _absence(self, connection: Connection, match: Match, index: int, replayed: Replayed) -> Fault:
        if not match.is_settled:
            return Fault(
                reason="trace_unsettled", explanation="The agent's spans were still arriving when time ran out."
            )
        if match.bare[index]:
            cause = "A trace came, with no agent, model call or tool call in it. Instrument the agent's framework."
            return Fault(reason="not_an_agent_run", explanation=cause)
        since = self.clock() - int((replayed.seconds + replayed.wait + 1) * SECOND)
        cause = "Check that the agent exports OTLP to this server, and flushes before it exits."
        if services := unlinked_services(connection, since):
            cause = (
                f"Traces did come from {', '.join(services[:5])}, with neither the turn's traceparent nor its session "
                "id. If that is the agent, have it continue the trace, or record the session id."
            )
        return Fault(reason="no_trace", explanation=f"No trace came within {replayed.wait:g} s. {cause}")

    def _record(self, run_id: int, result: TrialResult) -> None:
        with self.database.write() as connection:
            runs.record_trial(connection, run_id, result)


def _patience(match: Match, replayed: Replayed, replied_at: int) -> float:
    """How long in all to wait, as things stand."""
    if not match.is_settled:
        return replayed.wait + _SETTLING_SECONDS
    awaited = (turn.fault for turn, found in zip(replayed.turns, match.by_turn, strict=True) if not found)
    one_export = min(replayed.wait, _EXPORT_SECONDS)
    # After a reply that was an error, a trace may say why.
    waits = [replayed.wait if fault is None else 0 if fault.reason in _NEVER_RAN else one_export for fault in awaited]
    # With no span above its steps, the first steps of a slow turn settle as if they were all of it.
    heard_at = [row.heard_at for found in match.by_turn[-1:] for row in found]
    if heard_at and max(heard_at) < replied_at - SECOND:
        waits.append(one_export)
    return max(waits, default=0)
