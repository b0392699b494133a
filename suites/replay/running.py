"""Replay a whole suite. Threads run side by side, and none keeps the agent waiting while it is graded."""

import asyncio
import secrets
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import NamedTuple

import httpx

from tracegrade.store.secrets import Scrubber
from tracegrade.suites.plan import PlannedTrial
from tracegrade.suites.replay.agents import AgentFault, CommandAgent, HttpAgent
from tracegrade.suites.replay.commands import Commands
from tracegrade.suites.replay.starting import started
from tracegrade.suites.replay.suite import Case, Suite
from tracegrade.suites.replay.threads import ThreadReplay, unsent
from tracegrade.suites.replayed import Fault, Replayed

Trials = Sequence[tuple[Case, PlannedTrial]]

_AWAITING_GRADES = 256


class Grader(NamedTuple):
    grade: Callable[[Replayed], Awaitable[None]]
    last_answer: Callable[[Replayed], Awaitable[str | None]]


def plan_trials(cases: Sequence[Case], trials: int) -> Trials:
    """Each has a fresh session, so that none inherits another's memory."""
    return [
        (
            case,
            PlannedTrial(
                thread=case.thread.id,
                trial=trial,
                tags=case.thread.tags,
                session_id=str(uuid.uuid4()),
                trace_ids=[secrets.token_hex(16) for _ in case.thread.turns],
            ),
        )
        for trial in range(1, trials + 1)
        for case in cases
    ]


async def replay_suite(suite: Suite, trials: Trials, environment: Mapping[str, str], grader: Grader) -> None:
    settings, agent = suite.settings, suite.settings.agent
    commands, scrub = Commands(suite.folder, environment), Scrubber(suite.secrets)
    async with AsyncExitStack() as stack:
        # A connection is not kept: one that the agent has just closed would look like its failure.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        client = await stack.enter_async_context(
            httpx.AsyncClient(timeout=httpx.Timeout(None, connect=10), limits=limits)
        )
        try:
            process = await stack.enter_async_context(started(agent, commands, client)) if agent.start else None
        except AgentFault as error:
            fault = {"fault": Fault(reason=error.reason, explanation=scrub(str(error)))}
            await _for_each(trials, lambda *trial: grader.grade(unsent(settings, *trial).model_copy(update=fault)))
            return
        asked = HttpAgent(agent, client) if agent.url else CommandAgent(agent, commands)
        threads = ThreadReplay(settings, asked, commands, scrub, grader.last_answer)
        slots = asyncio.Semaphore(settings.concurrency)

        async def replay(case: Case, planned: PlannedTrial) -> None:
            async with slots:
                replayed = await threads.replay(case, planned)
            if process and (code := process.process.returncode) and replayed.turns and replayed.turns[-1].fault:
                replayed.turns[-1].fault.explanation = scrub(f"The agent exited with {code}. {process.last_words()}")
            await grader.grade(replayed)

        await _for_each(trials, replay)


async def _for_each(trials: Trials, work: Callable[[Case, PlannedTrial], Awaitable[None]]) -> None:
    waiting = iter(trials)

    async def take_turns() -> None:
        for trial in waiting:
            await work(*trial)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(len(trials), _AWAITING_GRADES)):
                group.create_task(take_turns())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
