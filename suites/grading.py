"""Turn a replayed thread and its traces into a result. Not being able to tell is never a pass, and never a failure."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tracegrade.collector.model import Message, Trace, error_message
from tracegrade.evaluators.targets import Level, Target, conversation_target, targets
from tracegrade.monitors.checks import Check
from tracegrade.monitors.direct import DirectEvaluation
from tracegrade.monitors.result import Finding, finding_fields
from tracegrade.suites.evalsets.capture import recorded_calls
from tracegrade.suites.evalsets.model import Turn
from tracegrade.suites.plan import PlannedTrial
from tracegrade.suites.replayed import Fault, Replayed, SentTurn, Verification
from tracegrade.suites.results import Judged, TrialResult, TurnResult

# The skips that mean "this does not apply". Any other means that the evaluator could not see what it needed.
_NOTHING_TO_CHECK = frozenset(
    (
        *("nothing_expected", "no_tool_calls", "no_llm_calls", "no_matching_agent", "no_output", "skipped_by_code"),
        *("no_evidence", "no_retrievals", "no_errors"),
    )
)


@dataclass(frozen=True, slots=True)
class TracedTurn:
    sent: SentTurn
    checks: Sequence[Check]
    trace_ids: list[str]
    trace: Trace | None
    absence: Fault | None = None  # why there is no trace


async def grade_trial(
    evaluation: DirectEvaluation,
    planned: PlannedTrial,
    replayed: Replayed,
    turns: Sequence[TracedTurn],
    session_checks: Sequence[Check],
) -> TrialResult:
    """Once the agent has been cut off, what follows says nothing about it: not later turns, and not `verify`."""
    faults = [_fault(turn) for turn in turns]
    sound = next((index for index, fault in enumerate(faults) if fault), len(turns))
    results = await asyncio.gather(*(_grade_turn(evaluation, turns, index) for index in range(sound)))
    parts: list[Judged] = [*results]
    findings: list[Finding] = []
    if sound < len(turns):
        results.append(_turn_result(turns[sound], sound, _error(faults[sound])))
        parts.append(results[-1])
    elif turns:
        whole = conversation_target([turn.trace for turn in turns if turn.trace])
        whole = _for_case(whole, _as_one([turn.sent.case for turn in turns]))
        for check in session_checks:
            findings += await _findings(evaluation, check, [whole])
        findings += [_verified(replayed.verification)] if replayed.verification else []
        parts.append(_judged(findings))
    if replayed.fault:
        parts.append(_error(replayed.fault))
    return TrialResult(
        **dict(_worst(parts)) | {"findings": findings},
        **planned.model_dump(exclude={"trace_ids"}),
        **replayed.model_dump(include={"description", "reviewed", "seconds"}),
        turns=results,
    )


def _fault(turn: TracedTurn) -> Fault | None:
    """The trace knows more than the reply: a 500, or a polite apology, may both come of an expired token."""
    skip = targets(turn.trace, "trace")[0].foregone if turn.trace else None
    if skip and skip.reason == "agent_unavailable":
        return Fault(reason=skip.reason, explanation=skip.explanation)
    if (turn.sent.fault or turn.absence) and not _crash(turn):
        return turn.sent.fault or turn.absence
    return Fault(reason=skip.reason, explanation=skip.explanation) if skip and skip.reason != "awaiting_input" else None


def _crash(turn: TracedTurn) -> Finding | None:
    """A 500 may come of an outage. It is the agent's own doing if the run failed after its model had answered."""
    fault, trace = turn.sent.fault, turn.trace
    if not (fault and fault.reason == "agent_error" and trace and trace.complete and trace.error):
        return None
    if trace.answering_call is None or trace.answering_call.error:
        return None
    cause = next(filter(None, map(error_message, trace.spans)), "")[:300]
    explanation = f"The run failed, though its model answered{': ' if cause else '.'}{cause}\n{fault.explanation}"
    return _own_finding("agent_crashed", "trace", False, explanation)


async def _grade_turn(evaluation: DirectEvaluation, turns: Sequence[TracedTurn], index: int) -> TurnResult:
    turn = turns[index]
    assert turn.trace
    earlier = [
        Message(role, text)
        for before in turns[:index]
        for role, text in (("user", before.sent.case.message), ("assistant", before.trace and before.trace.output))
        if isinstance(text, str)
    ]
    findings = [crash] if (crash := _crash(turn)) else []
    for check in turn.checks:
        own = targets(turn.trace, check.level, check.use.agents)
        findings += await _findings(
            evaluation, check, [replace(_for_case(target, turn.sent.case), earlier=earlier) for target in own]
        )
    judged = _judged(findings)
    if judged.status == "failed":
        # A supervisor answers, badly, when it is a sub-agent's model that is down.
        for target in targets(turn.trace, "agent"):
            if (skip := target.foregone) and skip.reason == "agent_unavailable":
                cause = f"In {target.agent}: {skip.explanation}"
                judged = Judged(status="error", reason=skip.reason, explanation=cause, findings=findings)
    return _turn_result(turn, index, judged)


def _for_case(target: Target, case: Turn) -> Target:
    """A case says what its turn should do, so a turn that pauses for approval is evaluated like any other."""
    is_paused = target.foregone and target.foregone.reason == "awaiting_input"
    return replace(target, expected=case.expected(), foregone=None if is_paused else target.foregone)


def _as_one(cases: Sequence[Turn]) -> Turn:
    are_all_said = all(case.tool_calls is not None for case in cases)
    calls = [step for case in cases for step in case.tool_calls or ()] if are_all_said else None
    return Turn(message=cases[0].message, answer=cases[-1].answer, tool_calls=calls)


async def _findings(evaluation: DirectEvaluation, check: Check, own: Sequence[Target]) -> list[Finding]:
    outcomes = await evaluation.run(check, own)
    return [Finding(**finding_fields(check, *pair)) for pair in zip(own, outcomes, strict=True)]


def _verified(verification: Verification) -> Finding:
    explanation = f"The verify command exited with {verification.exit_code}. {verification.output}"
    return _own_finding("verify", "session", verification.exit_code == 0, explanation.strip())


def _own_finding(name: str, level: Level, passed: bool, explanation: str) -> Finding:
    unset: dict[str, Any] = dict.fromkeys(Finding.model_fields)
    return Finding(
        **unset
        | {"evaluator": name, "evaluator_version": 1, "level": level, "params": {}, "status": "scored"}
        | {"score": float(passed), "passed": passed, "explanation": explanation}
    )


def _judged(findings: list[Finding]) -> Judged:
    return _worst([_of_finding(finding) for finding in findings]).model_copy(update={"findings": findings})


def _of_finding(finding: Finding) -> Judged:
    # An agent that says nothing has fallen short, though a judge has nothing to read.
    if finding.passed is False or (finding.reason == "no_output" and finding.level == "trace"):
        return Judged(status="failed", reason=finding.evaluator, explanation=finding.explanation)
    if finding.passed:
        return Judged(status="passed")
    # A model call that failed and was made again is no part of the answer.
    is_idle = finding.reason in _NOTHING_TO_CHECK or (finding.reason, finding.level) == ("agent_unavailable", "llm")
    explanation = f"{finding.evaluator}: {finding.explanation}"
    return Judged(status="unchecked" if is_idle else "error", reason=finding.reason, explanation=explanation)


def _worst(parts: Sequence[Judged]) -> Judged:
    """A failure stands whatever else could not be evaluated. A pass does not."""
    for status in ("failed", "error", "passed", "unchecked"):
        if part := next((part for part in parts if part.status == status), None):
            return Judged(status=part.status, reason=part.reason, explanation=part.explanation)
    return Judged(status="unchecked")


def _error(fault: Fault | None) -> Judged:
    assert fault
    return Judged(status="error", **dict(fault))


def _turn_result(turn: TracedTurn, index: int, judged: Judged) -> TurnResult:
    case, trace = turn.sent.case, turn.trace
    return TurnResult(
        **dict(judged),
        number=index + 1,
        message=case.message,
        trace_ids=turn.trace_ids,
        expected_answer=case.answer,
        answer=trace.output if trace else turn.sent.answer,
        expected_calls=case.tool_calls,
        calls=recorded_calls(trace) if trace else None,
    )
