"""The monitors under test, and the results that each owes a trace."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.faults.nodes import Node
from benchmarks.faults.rest import create
from benchmarks.faults.traffic import MOST_TOOL_CALLS, TOOL, Turn
from tests.support.model_server import GOOD, ModelServer
from tracegrade.store.bulk import grouped

JUDGE_SLOTS = 8
# Each of the first three scores by the count of tool calls, so a result on part of a trace or conversation shows.
_SEQUENCE = {"evaluator": "sequence_adherence", "params": {"expected_sequence": [TOOL] * MOST_TOOL_CALLS}}
MONITORS = {
    "rules": [_SEQUENCE, {"evaluator": "step_success_rate"}, {"evaluator": "token_efficiency", "level": "llm"}],
    "code": [{"evaluator": "tool-count"}],
    "sessions": [_SEQUENCE | {"level": "session"}],
    "judge": [{"evaluator": "asks", "params": {"provider": "mock"}}],
}
_CODE = f"def evaluate(trace):\n    return len(trace.get_tool_calls()) / {MOST_TOOL_CALLS}"
_PROMPT = "Question: {trace.input}\nCalls: {trace.get_tool_calls()}\nIs that right?"


class Slot(NamedTuple):
    """What must have exactly one result."""

    monitor: str
    evaluator: str
    subject: str  # a trace id or a session id
    span_id: str | None = None


def add_judge(node: Node, model: ModelServer, answer_seconds: float, **limits: int) -> None:
    model.script = lambda _: time.sleep(answer_seconds) or GOOD
    provider = {"model": "openai/mock", "api_base": model.url, "api_key": "sk-mock", "max_concurrency": JUDGE_SLOTS}
    create(node, "/providers", name="mock", **provider | limits)
    create(node, "/evaluators", name="asks", kind="llm_judge", level="trace", prompt=_PROMPT)


def add_monitors(node: Node, names: Sequence[str]) -> None:
    create(node, "/evaluators", name="tool-count", source=_CODE)
    for name in names:
        create(node, "/monitors", name=name, interval_seconds=1, evaluators=MONITORS[name])


def owed_results(turns: Sequence[Turn]) -> Iterator[tuple[Slot, float | None]]:
    """Each with its score, where that tells what was read."""
    for turn in turns:
        share = turn.tool_calls / MOST_TOOL_CALLS
        yield Slot("rules", "sequence_adherence", turn.trace_id), share
        yield Slot("rules", "step_success_rate", turn.trace_id), None
        yield from ((Slot("rules", "token_efficiency", turn.trace_id, call), None) for call in turn.span_ids("chat"))
        yield Slot("code", "tool-count", turn.trace_id), share
        yield Slot("judge", "asks", turn.trace_id), 1
    for session_id, own in grouped(turns, lambda turn: turn.session_id).items():
        yield Slot("sessions", "sequence_adherence", session_id), sum(turn.tool_calls for turn in own) / MOST_TOOL_CALLS


def paid_twice(model: ModelServer) -> int:
    """No two traces, and no two revisions of one, make the same prompt."""
    return len(model.calls) - len({call.prompt for call in model.calls})
