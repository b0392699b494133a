"""Trial results and reports, built from only the facts that a test needs."""

from tracegrade.monitors.result import Finding
from tracegrade.suites.plan import Gates
from tracegrade.suites.reports.report import SuiteRun, build_report
from tracegrade.suites.results import TrialResult, TurnResult

SUM = {"name": "sumTool", "arguments": {"a": 2, "b": 3}}
_STATUSES = {"P": "passed", "F": "failed", "E": "error", "U": "unchecked"}


def a_finding(evaluator="tool_trajectory", explanation="sumTool was not called.", **fields):
    defaults = {"evaluator_version": 1, "level": "trace", "status": "scored", "score": 0, "passed": False}
    named = {"evaluator": evaluator, "explanation": explanation, "params": {"strict": True}}
    return Finding(**dict.fromkeys(Finding.model_fields) | defaults | named | fields)


def a_turn(**fields):
    """By default, one that was answered from memory."""
    said = {"number": 1, "message": "What is 2 + 3?", "expected_answer": "5", "answer": "It is 5."}
    judged = {"status": "failed", "expected_calls": [SUM], "calls": [], "findings": [a_finding()]}
    return TurnResult(**said | judged | fields)


def a_trial(thread="adds", status="passed", trial=1, **fields):
    by_status = {
        "failed": {"reason": "tool_trajectory", "explanation": "sumTool was not called.", "turns": [a_turn()]},
        "error": {"reason": "agent_unreachable", "explanation": "Nothing listens at the agent's address."},
    }
    defaults = {"session_id": f"{thread}-{trial}", "seconds": 0.5, "turns": []} | by_status.get(status, {})
    return TrialResult(thread=thread, status=status, trial=trial, **defaults | fields)


def trials_of(**cases):
    """A letter for each trial of a case: Passed, Failed, Error or Unchecked."""
    return [
        a_trial(thread, _STATUSES[mark], number)
        for thread, marks in cases.items()
        for number, mark in enumerate(marks, 1)
    ]


def a_report(trials, newly_failing=(), commit=None, **gates):
    run = SuiteRun(
        id=7,
        suite="tutor",
        commit=commit,
        is_partial=False,
        started_at="2027-01-31T09:00:00Z",
        finished_at="2027-01-31T09:00:05Z",
        verdict="unfinished",
        counts=None,
        newly_failing=newly_failing,
        newly_passing=[],
    )
    return build_report(run, Gates(**gates), trials)
