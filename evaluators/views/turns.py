"""The objects that a placeholder can reach for a trace and an agent's run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tracegrade.collector import model
from tracegrade.collector.model import AgentRun, Message, ToolCall, ToolDefinition, ToolRequest
from tracegrade.evaluators.outcomes import Skip
from tracegrade.evaluators.rules.tools import CALLS_NOT_CAPTURED
from tracegrade.evaluators.views.cutting import Listing
from tracegrade.evaluators.views.spans import (
    Lacking,
    LlmView,
    RetrievalView,
    SpanView,
    TokenUsage,
    ToolView,
    not_captured,
    token_usage,
)
from tracegrade.evaluators.views.text import handoff_text, readable, reply_text, tool_call_text


@dataclass(frozen=True)
class TurnMetrics:
    total_duration_ms: float | None
    token_usage: TokenUsage
    error_count: int
    has_errors: bool


@dataclass(frozen=True)
class Step:
    """The user's message, a reply of the model, a tool call or a search. Members of the other kinds are empty."""

    _text: str
    content: str | None
    tool_calls: list[ToolRequest] = field(default_factory=list)
    llm_span_id: str | None = None
    is_response: bool = False
    tool_name: str | None = None
    tool_call_id: str | None = None
    tool_input: Any = None
    tool_output: Any = None
    error: str | None = None
    duration_ms: float | None = None
    nested_traces: list[AgentView] = field(default_factory=list)

    def __str__(self) -> str:
        return self._text


def no_answer(turn: model.Turn) -> str:
    if turn.awaiting_input:
        return "(no answer: the run paused for a person's reply)"
    if turn.error:
        cause = model.error_message(turn.span)
        return f"(no answer: the run failed{f' with {cause}' if cause else ''})"
    return "(no answer was recorded)"


class TurnView:
    _turn: model.Turn

    @property
    def input(self) -> str:
        if self._turn.input is None:
            raise not_captured("the user's message")
        return self._turn.input

    @property
    def output(self) -> str:
        if self._turn.output is not None:
            return self._turn.output
        call = self._turn.answering_call
        if self._turn.input is None or (call and call.output_messages is None and not call.error):
            raise not_captured("the answer")
        raise Lacking(Skip("no_output", "The run ended with no answer."))

    @property
    def metrics(self) -> TurnMetrics:
        turn = self._turn
        errors = sum(call.error for call in turn.llm_calls) + sum(bool(call.error) for call in turn.tool_calls)
        return TurnMetrics(turn.duration_ms, token_usage(turn), errors, bool(errors) or turn.error)

    def format_answer(self) -> str:
        """The output. Where the run gave none, a note that says so, for a judge to whom that is a finding."""
        try:
            return self.output
        except Lacking as lacking:
            if lacking.skip.reason != "no_output":
                raise
            return no_answer(self._turn)

    def _tools(self) -> list[ToolCall]:
        if self._turn.unknown_tool_calls:
            raise Lacking(CALLS_NOT_CAPTURED)
        return self._turn.tool_calls

    def _own_tools(self) -> list[ToolCall]:
        return [call for call in self._tools() if not call.internal]

    def __str__(self) -> str:
        calls = Listing.of(map(tool_call_text, self._own_tools()))
        return f"input: {readable(self._turn.input)}\ntool calls: {calls}\noutput: {readable(self._turn.output)}"


class AgentView(TurnView):
    def __init__(self, run: AgentRun) -> None:
        self._turn = self._run = run

    @cached_property
    def _delegates(self) -> dict[ToolCall | None, list[AgentRun]]:
        called: dict[ToolCall | None, list[AgentRun]] = {}
        for run in self._run.sub_agents:
            called.setdefault(run.called_by, []).append(run)
        return called

    @property
    def name(self) -> str:
        return self._run.name

    @property
    def agent_name(self) -> str:
        return self._run.name

    @property
    def agent_id(self) -> str:
        return self._run.span.id.hex()

    span_id = agent_id

    @property
    def parent_span_id(self) -> str | None:
        return SpanView(self._run.span).parent_span_id

    @property
    def start_time(self) -> str:
        return SpanView(self._run.span).start_time

    @property
    def max_iterations(self) -> int | None:
        return self._run.max_iterations

    @property
    def framework(self) -> str | None:
        return self._run.framework

    @property
    def model(self) -> str | None:
        return next((call.model for call in self._run.llm_calls), None)

    @property
    def system_prompt(self) -> str | None:
        return next((call.system_prompt for call in self._run.llm_calls), None)

    @property
    def available_tools(self) -> list[ToolDefinition] | None:
        return next((call.offered_tools for call in self._run.llm_calls), None)

    @property
    def handed_over(self) -> list[Message]:
        """What it was shown of other agents' work on this turn, before its own first step."""
        shown = next((call.conversation for call in self._run.llm_calls), None) or []
        return [message for message in shown if message.role != "system"][len(self._run.history or ()) + 1 :]

    @property
    def steps(self) -> list[Step]:
        asked = [] if self._run.input is None else [Step(f"user: {self._run.input}", self._run.input)]
        timed = [(call.start, _llm_step(call)) for call in self._run.llm_calls]
        timed += [(call.start, self._tool_step(call)) for call in self._tools()]
        timed += [(each.span.start + each.span.skew, _search_step(each)) for each in self._run.retrievals]
        return asked + [step for _, step in sorted(timed, key=lambda pair: pair[0])]

    def get_tool_steps(self) -> list[Step]:
        return [self._tool_step(call) for call in self._own_tools()]

    def get_llm_steps(self) -> list[Step]:
        return [_llm_step(call) for call in self._run.llm_calls]

    def get_error_steps(self) -> list[Step]:
        return [step for step in self.steps if step.error]

    def get_sub_agents(self) -> list[AgentView]:
        return [AgentView(run) for run in self._run.sub_agents]

    def format_steps(self) -> str:
        return Listing.of(map(str, self.steps), "step")

    def _tool_step(self, call: ToolCall) -> Step:
        delegates = self._delegates.get(call, []) if call.internal else []
        answers = [run.output for run in delegates if run.output]
        return Step(
            f"handoff: {handoff_text(call, answers)}" if call.internal else f"tool: {tool_call_text(call)}",
            None if call.result is None else readable(call.result),
            tool_name=call.name,
            tool_call_id=call.call_id,
            tool_input=call.arguments,
            tool_output=call.result,
            error=(call.error_message or "failed") if call.error else None,
            duration_ms=ToolView(call).metrics.duration_ms,
            nested_traces=[AgentView(run) for run in delegates],
        )

    def __str__(self) -> str:
        return f"agent {self.name}\n{super().__str__()}"


def _search_step(retrieval: model.Retrieval) -> Step:
    return Step(str(RetrievalView(retrieval)), readable(retrieval.documents))


def _llm_step(call: model.LlmCall) -> Step:
    error = (model.error_message(call.span) or "failed") if call.error else None
    return Step(
        f"assistant: {f'failed: {error}' if error else reply_text(call.output, call.tool_requests)}",
        call.output,
        call.tool_requests,
        llm_span_id=call.span.id.hex(),
        is_response=call.output is not None and not call.tool_requests,
        error=error,
    )


class TraceView(TurnView):
    def __init__(self, trace: model.Trace, earlier: Sequence[Message] = ()) -> None:
        self._turn = self._trace = trace
        self._earlier = earlier

    @property
    def trace_id(self) -> str:
        return self._trace.trace_id

    @property
    def timestamp(self) -> str:
        return model.timestamp(self._trace.start_time)

    @property
    def history(self) -> list[Message]:
        return self._trace.history or list(self._earlier)

    @property
    def system_prompt(self) -> str | None:
        """Of the model call that answered."""
        call = self._trace.answering_call
        return call.system_prompt if call else None

    @property
    def spans(self) -> list[SpanView]:
        return [SpanView(span) for span in self._trace.spans]

    def get_llm_calls(
        self, include_nested: bool = True, agent_span_id: str | None = None, deduplicate_messages: bool = False
    ) -> list[LlmView]:
        calls = [call for call in self._trace.llm_calls if include_nested or not call.depth]
        seen: set[str] = set()
        views = []
        for call in self._of_agent(calls, agent_span_id, "llm_calls"):
            shown = {readable(message) for message in call.input_messages or ()} if deduplicate_messages else set()
            views.append(LlmView(call, left_out=shown & seen))
            seen |= shown
        return views

    def get_tool_calls(self, include_nested: bool = True, agent_span_id: str | None = None) -> list[ToolView]:
        calls = [call for call in self._own_tools() if include_nested or not call.depth]
        return [ToolView(call) for call in self._of_agent(calls, agent_span_id, "tool_calls")]

    def get_retrievals(self, agent_span_id: str | None = None) -> list[RetrievalView]:
        return [RetrievalView(each) for each in self._of_agent(self._trace.retrievals, agent_span_id, "retrievals")]

    def _of_agent(self, calls: list[Any], span_id: str | None, kind: str) -> list[Any]:
        if span_id is None:
            return calls
        own = {call for run in self._trace.agents if run.span.id.hex() == span_id for call in getattr(run, kind)}
        return [call for call in calls if call in own]

    def get_agents(self) -> list[AgentView]:
        return [AgentView(run) for run in self._trace.agents]

    def format_evidence(self) -> str:
        return Listing.of(map(str, (*self.get_tool_calls(), *self.get_retrievals())))

    def format_spans(self) -> str:
        depths: dict[model.Span | None, int] = {None: -1}
        for span in self._trace.spans:
            depths[span] = depths[span.parent] + 1
        return "\n".join("  " * min(depths[span], 20) + str(SpanView(span)) for span in self._trace.spans)
