"""Which tool calls were made side by side, so that the order in which they started means nothing."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator

from tracegrade.collector.model.conversation import Conversation
from tracegrade.collector.model.llm_call import LlmCall
from tracegrade.collector.model.tool_call import ToolCall
from tracegrade.collector.model.trace import Trace
from tracegrade.collector.model.turn import Turn


def in_steps(turn: Turn) -> list[list[ToolCall]]:
    """Every tool call, internal ones too. Those that one reply asked for share a step, placed where its first started.

    Calls that no recorded reply accounts for share a step only if they all ran at one moment.
    """
    step_of = {call: step for run in _runs(turn) for call, step in _steps_of_run(run)}
    steps: defaultdict[object, list[ToolCall]] = defaultdict(list)
    for call in turn.tool_calls:
        steps[step_of.get(call, call)].append(call)
    return list(steps.values())


def _runs(turn: Turn) -> list[Turn]:
    if isinstance(turn, Conversation):
        return [run for trace in turn.turns for run in trace.agents]
    return list(turn.agents) if isinstance(turn, Trace) else [turn]


def _steps_of_run(run: Turn) -> Iterator[tuple[ToolCall, object]]:
    """Each call, with a value that only the calls of its step share."""
    coming = deque(run.llm_calls)
    levels: defaultdict[int, _Level] = defaultdict(_Level)  # what happens inside a tool is apart from what is around it
    for call in run.tool_calls:
        while coming and coming[0].start <= call.start:
            reply = coming.popleft()
            levels[reply.depth].hear(reply)
        level = levels[call.depth]
        yield call, call.span if call.request else level.reply_asking_for(call) or level.first_overlapping(call)


class _Level:
    """The replies and calls so far, at one depth of one agent's run."""

    def __init__(self) -> None:
        self._by_id: dict[str | None, LlmCall] = {}  # the latest wins: some models number each reply's calls afresh
        self._latest: LlmCall | None = None
        self._unanswered: Counter[str] = Counter()
        self._first: ToolCall | None = None
        self._earliest_end = 0

    def hear(self, reply: LlmCall) -> None:
        self._latest = reply
        self._unanswered = Counter(request.name for request in reply.tool_requests)
        self._by_id.update((request.id, reply) for request in reply.tool_requests if request.id)

    def reply_asking_for(self, call: ToolCall) -> LlmCall | None:
        reply = self._by_id.get(call.call_id) or (self._latest if self._unanswered[call.name] > 0 else None)
        if reply is self._latest:
            self._unanswered[call.name] -= 1
        return reply

    def first_overlapping(self, call: ToolCall) -> ToolCall:
        end = call.span.end + call.span.skew
        if self._first is None or call.start >= self._earliest_end:
            self._first, self._earliest_end = call, end
        self._earliest_end = min(self._earliest_end, end)
        return self._first
