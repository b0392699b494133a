"""Walk the span tree once, and find the agent runs and whose each call is."""

from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from tracegrade.collector.dialects import delegation, llamaindex, openai_agents
from tracegrade.collector.dialects.adk import is_merged_tools
from tracegrade.collector.dialects.langchain import (
    agent_label,
    is_default_name,
    is_handoff_command,
    named_graphs,
    resumed_with,
)
from tracegrade.collector.dialects.span import AGENT, GUARDRAIL, LLM, OTHER, RETRIEVAL, TOOL, WORKFLOW, Span
from tracegrade.collector.model.agent_run import AgentRun
from tracegrade.collector.model.llm_call import LlmCall
from tracegrade.collector.model.pauses import Pauses
from tracegrade.collector.model.requests import real_requests
from tracegrade.collector.model.retrieval import Retrieval
from tracegrade.collector.model.span_facts import to_name
from tracegrade.collector.model.tool_call import Exchanges, ToolCall
from tracegrade.collector.model.tree import SpanTree

_START = attrgetter("start")


class _Place(Struct):
    """What is around a span."""

    run: AgentRun
    label: str | None = None
    tool: ToolCall | None = None  # the nearest tool call within `run`
    llm: LlmCall | None = None  # the nearest model call within `run` and `tool`
    depth: int = 0


class Structure:
    def __init__(self, tree: SpanTree, interpret: bool) -> None:
        self.agents: list[AgentRun] = []
        self.llm_calls: list[LlmCall] = []
        self.tool_calls: list[ToolCall] = []
        self.retrievals: list[Retrieval] = []
        self.pauses = Pauses(tree.spans, self.llm_calls)
        self._outside = AgentRun("", tree.tops[0], self.pauses)  # holds whatever is under no agent
        self._exchanges = Exchanges(self.llm_calls)
        self._owners: dict[LlmCall, AgentRun] = {}
        self._wrappers: dict[LlmCall, LlmCall] = {}
        self._unnamed: set[AgentRun] = set()
        self._graphs = named_graphs([span for span in tree.spans if span.kind is LLM]) if interpret else {}
        self.unknown_tool_calls = False
        self._steps: dict[Span | None, _Place] = {}  # by workflow, where its latest step was

        places: dict[Span | None, _Place] = {None: _Place(self._outside)}
        for span in tree.spans if interpret else ():
            places[span] = self._visit(span, places[span.parent])
        self.llm_calls += real_requests(list(self._owners), self._wrappers)
        for call in self.llm_calls:
            self._owners[call].llm_calls.append(call)
        self._add_requested_tools()
        if len(self.agents) > 1:
            self._drop_empty_runs()
        self.top_agents = self._outside.sub_agents
        self._adopt_outside_calls(tree)
        self._finish()

    def _visit(self, span: Span, place: _Place) -> _Place:
        kind = span.kind
        if (label := agent_label(span)) and label != place.label:
            place = replace(place, label=label)
            if kind is not AGENT:
                place = self._enter_agent(span, to_name(label), place)
        elif span in self._graphs and kind is not AGENT:
            place = self._enter_agent(span, to_name(self._graphs[span]), place)
        if kind is LLM:
            call = LlmCall(span, place.depth)
            self._owners[call] = place.run
            if place.llm:
                self._wrappers[call] = place.llm
            return _Place(place.run, place.label, place.tool, call, place.depth)
        if kind is TOOL:
            return self._enter_tool(span, place)
        if kind is AGENT:
            return self._enter_agent(span, to_name(span.first(span.sources.agent_name)), place)
        if kind is WORKFLOW and llamaindex.is_agent_step(span):
            return self._enter_step(span, place)
        if kind is GUARDRAIL:
            return replace(place, depth=place.depth + 1)
        if kind is RETRIEVAL and not (span.parent and span.parent.kind is RETRIEVAL):
            self.retrievals.append(Retrieval(span))
            place.run.retrievals.append(self.retrievals[-1])
        return place

    def _enter_agent(self, span: Span, name: str | None, place: _Place) -> _Place:
        if name == place.run.name and place.tool is None:
            place.run.inner_span = span
            return place
        if place.tool:
            place.tool.internal = True
        run = AgentRun(name or to_name(span.name) or span.service, span, self.pauses, place.tool)
        if name is None:
            self._unnamed.add(run)
        place.run.sub_agents.append(run)
        self.agents.append(run)
        return _Place(run, place.label, depth=place.depth)

    def _enter_step(self, span: Span, place: _Place) -> _Place:
        name = to_name(llamaindex.agent_of_step(span))
        latest = self._steps.get(span.parent)
        if latest is None or name not in (None, latest.run.name):
            latest = self._steps[span.parent] = self._enter_agent(llamaindex.span_of_run(span), name, place)
        return latest

    def _enter_tool(self, span: Span, place: _Place) -> _Place:
        name = delegation.model_spelling(to_name(span.first(span.sources.tool_name) or span.name) or "unknown")
        if is_merged_tools(name):
            return place
        if place.tool and place.tool.name == name:  # one call, recorded twice
            place.tool.spans.append(span)
            return place
        call = ToolCall(name, span, place.depth, self._exchanges)
        self.tool_calls.append(call)
        place.run.tool_calls.append(call)
        inside = _Place(place.run, place.label, call, None, place.depth + 1)
        if delegation.is_coworker_tool(name) and (coworker := to_name(delegation.coworker(call.arguments))):
            return self._enter_agent(span, coworker, inside)
        return inside

    def _add_requested_tools(self) -> None:
        """Where a service records no tool spans, its tool calls are those that its models asked for."""
        recording = {call.span.service for call in self.tool_calls}
        for call in self.llm_calls:
            if call.span.service in recording:
                continue
            run = self._owners[call]
            requested = [
                ToolCall(to_name(r.name) or "unknown", call.span, call.depth, self._exchanges, r)
                for r in call.tool_requests
            ]
            self.tool_calls += requested
            run.tool_calls += requested
            if not requested and _may_have_asked_for_tools(call, is_last=call is run.llm_calls[-1]):
                self.unknown_tool_calls = run.unknown_tool_calls = True

    def _drop_empty_runs(self) -> None:
        """Drop agent spans that are no run: an unnamed wrapper of other agents, or a marker beside the real work."""
        dropped: set[AgentRun] = set()
        for parent in (*reversed(self.agents), self._outside):
            kept: list[AgentRun] = []
            for run in parent.sub_agents:
                if run in self._unnamed and run.sub_agents and not (run.llm_calls or run.tool_calls):
                    dropped.add(run)
                    kept += run.sub_agents
                    continue
                if kept and _is_marker_of(kept[-1], run):
                    dropped.add(kept.pop())
                kept.append(run)
            parent.sub_agents = kept
        self.agents = [run for run in self.agents if run not in dropped]

    def _adopt_outside_calls(self, tree: SpanTree) -> None:
        """With no agent span, the whole trace is one run. So is an unmarked agent that calls marked ones."""
        outside = self._outside
        if outside.tool_calls and _are_approved_calls(outside):
            outside.sub_agents[0].tool_calls += outside.tool_calls
        elif outside.tool_calls or (not self.agents and (outside.llm_calls or _resumes_a_graph(tree))):
            outside.name = _implied_name(tree, outside)
            outside.inner_span = next((span for span in tree.spans if span.kind is not OTHER), outside.span)
            self.agents.insert(0, outside)
            self.top_agents = [outside]

    def _finish(self) -> None:
        if candidates := [call for call in self.tool_calls if delegation.may_be_delegation(call.name)]:
            names = {delegation.identifier(run.name) for run in self.agents}
            for call in candidates:
                call.internal |= delegation.is_delegation(call.name, names) or is_handoff_command(call.recorded_result)
        for call in self.tool_calls:
            call.internal |= delegation.hands_in_answer(call.name, call.span)
        self.tool_calls.sort(key=_START)
        for run in self.agents:
            run.tool_calls.sort(key=_START)
            for calls in (run.llm_calls, run.tool_calls, run.retrievals):
                for member in calls:
                    member.agent = run.name


def _may_have_asked_for_tools(call: LlmCall, *, is_last: bool) -> bool:
    if call.error:
        return False
    reason = (call.finish_reason or "").lower()
    return "tool" in reason or "function" in reason or (not reason and not is_last and call.output is None)


def _is_marker_of(marker: AgentRun, run: AgentRun) -> bool:
    is_empty = not (marker.llm_calls or marker.tool_calls or marker.sub_agents)
    return is_empty and marker.name == run.name and run.span.kind is not AGENT


def _are_approved_calls(outside: AgentRun) -> bool:
    """The OpenAI Agents SDK runs tools only for an agent, but on resuming may run them before it opens its span."""
    return bool(outside.sub_agents) and all(
        openai_agents.is_sdk_span(call.span) and call.span.end <= outside.sub_agents[0].span.start
        for call in outside.tool_calls
    )


def _resumes_a_graph(tree: SpanTree) -> bool:
    """What is left of a paused run may need no model and no tool. It is still the turn that ends the pause."""
    graph = next((span for span in tree.spans if span.kind is WORKFLOW), None)
    return graph is not None and resumed_with(graph.first(graph.sources.input)) is not None


def _implied_name(tree: SpanTree, run: AgentRun) -> str:
    workflow = next((span for span in tree.spans if span.kind is WORKFLOW), None)
    calls = run.llm_calls or run.tool_calls
    call = calls[0].span if calls else run.span
    names = (
        to_name(call.first(call.sources.owner_name)),
        workflow and to_name(workflow.first(workflow.sources.workflow_name)),
    )
    return next((name for name in names if name and not is_default_name(name)), call.service)
