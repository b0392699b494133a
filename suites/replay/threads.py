"""Replay one thread once: its setup, its turns, and its verify and teardown."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from tracegrade.collector.model import replay_parent
from tracegrade.store.secrets import Scrubber
from tracegrade.suites.evalsets.model import Turn
from tracegrade.suites.plan import PlannedTrial
from tracegrade.suites.replay.agents import AgentFault, CommandAgent, HttpAgent
from tracegrade.suites.replay.commands import CannotRun, Commands
from tracegrade.suites.replay.definition import SuiteSettings
from tracegrade.suites.replay.suite import Case
from tracegrade.suites.replayed import Fault, Replayed, SentTurn, Verification

_SHELL_COULD_NOT_RUN = (126, 127)


def unsent(settings: SuiteSettings, case: Case, planned: PlannedTrial) -> Replayed:
    thread = case.thread
    return Replayed(
        session_id=planned.session_id,
        description=thread.description,
        reviewed=thread.reviewed,
        evaluators=thread.evaluators or settings.evaluators,
        turns=[],
        wait=settings.trace_timeout_seconds,
    )


@dataclass(frozen=True, slots=True)
class ThreadReplay:
    settings: SuiteSettings
    agent: HttpAgent | CommandAgent
    commands: Commands
    scrub: Scrubber
    answer_in_trace: Callable[[Replayed], Awaitable[str | None]]

    async def replay(self, case: Case, planned: PlannedTrial) -> Replayed:
        started, replayed = time.monotonic(), unsent(self.settings, case, planned)
        values = {"session_id": planned.session_id, "thread": planned.thread, "trial": planned.trial}
        try:
            await self._must_work("setup", case.hooks.setup, values)
            await self._converse(case, planned, values, replayed)
            if case.hooks.verify and not replayed.turns[-1].fault:
                last = replayed.turns[-1].answer or ""
                replayed.verification = await self._run("verify", case.hooks.verify, values, last)
        except AgentFault as fault:
            replayed.fault = self._fault(fault)
        finally:
            try:
                await self._must_work("teardown", case.hooks.teardown, values)
            except AgentFault as fault:
                replayed.fault = replayed.fault or self._fault(fault)
        replayed.seconds = time.monotonic() - started
        return replayed

    async def _converse(self, case: Case, planned: PlannedTrial, values: dict[str, Any], replayed: Replayed) -> None:
        messages: list[dict[str, str]] = []
        for turn, trace_id in zip(case.thread.turns, planned.trace_ids, strict=True):
            if replayed.turns:
                answer = replayed.turns[-1].answer
                if answer is None and self.settings.agent.is_sent_history:
                    answer = await self.answer_in_trace(replayed)
                    if answer is None:
                        cause = "The reply was a stream, and no trace gave its text, which {messages} needs."
                        raise AgentFault("content_not_captured", cause)
                messages.append({"role": "assistant", "content": answer or ""})
            messages.append({"role": "user", "content": turn.message})
            replayed.turns.append(await self._send(turn, trace_id, values | {"messages": messages}))
            if replayed.turns[-1].fault:
                return

    async def _send(self, turn: Turn, trace_id: str, values: dict[str, Any]) -> SentTurn:
        traceparent = f"00-{trace_id}-{replay_parent(bytes.fromhex(trace_id)).hex()}-01"
        sent_at, answer, fault = time.time_ns(), None, None
        try:
            answer = await self.agent.ask(values | {"message": turn.message}, traceparent)
        except AgentFault as error:
            fault = self._fault(error)
        return SentTurn(
            case=turn.model_copy(update={"ballerina": None}),
            sent_at=sent_at,
            replied_at=time.time_ns(),
            answer=answer,
            fault=fault,
        )

    async def _must_work(self, hook: str, command: Any, values: dict[str, Any]) -> None:
        if command and (ended := await self._run(hook, command, values)).exit_code:
            raise AgentFault(f"{hook}_failed", f"The {hook} command exited with {ended.exit_code}. {ended.output}")

    async def _run(self, hook: str, command: Any, values: dict[str, Any], given: str = "") -> Verification:
        seconds = self.settings.command_timeout_seconds
        try:
            async with self.commands.running(command, values, given=given.encode(), may_leave_children=True) as running:
                code, output = await running.exit_code(seconds), self.scrub(running.last_words())
        except CannotRun as error:
            raise AgentFault(f"{hook}_failed", str(error)) from None
        if code is None:
            raise AgentFault(f"{hook}_failed", f"The {hook} command took over command_timeout_seconds ({seconds:g}).")
        if code < 0 or code in _SHELL_COULD_NOT_RUN:
            raise AgentFault(f"{hook}_failed", f"The {hook} command could not run to its end ({code}). {output}")
        return Verification(exit_code=code, output=output)

    def _fault(self, fault: AgentFault) -> Fault:
        return Fault(reason=fault.reason, explanation=self.scrub(str(fault)))
