"""A trace in the two orders in which people read it: as a conversation, and as a tree of spans."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, NamedTuple, TypeVar

from tracegrade.collector.model import AgentRun, LlmCall, Retrieval, Span, ToolCall, Trace
from tracegrade.monitors.result import Result
from tracegrade.store.bulk import grouped

Part = AgentRun | LlmCall | ToolCall | Retrieval
Kind = Literal["agent", "llm", "tool", "retrieval"]

_KINDS: dict[type, Kind] = {AgentRun: "agent", LlmCall: "llm", ToolCall: "tool", Retrieval: "retrieval"}


@dataclass(slots=True)
class Step:
    part: Part
    run: AgentRun | None  # the agent that took the step, or that the step starts
    depth: int
    results: list[Result] = field(default_factory=list)

    @property
    def kind(self) -> Kind:
        return _KINDS[type(self.part)]

    @property
    def span(self) -> Span:
        return self.part.span


class Bar(NamedTuple):
    span: Span
    run: AgentRun | None
    depth: int
    left: float  # per cent of the trace's duration
    width: float


Row = TypeVar("Row", Step, Bar)


@dataclass(frozen=True, slots=True)
class Window(Generic[Row]):
    """The part of a long list that one page shows."""

    rows: Sequence[Row]
    first: int
    size: int
    total: int


def window(rows: Sequence[Row], size: int, first: int | None, span_id: str | None) -> Window[Row]:
    """From `first`, or else the page that holds the span."""
    if first is None:
        first = next((index for index, row in enumerate(rows) if row.span.id.hex() == span_id), 0) if span_id else 0
    first = min(first, max(len(rows) - 1, 0)) // size * size
    return Window(rows[first : first + size], first, size, len(rows))


def steps_of(trace: Trace) -> list[Step]:
    """Each agent, then what it did in order, with sub-agents in their place. Chains can be too deep to recurse."""
    nested = {sub_agent for run in trace.agents for sub_agent in run.sub_agents}
    calls: list[LlmCall | ToolCall | Retrieval] = [*trace.llm_calls, *trace.tool_calls, *trace.retrievals]
    tops: list[Part] = [*(call for call in calls if call.agent is None), *(r for r in trace.agents if r not in nested)]
    steps, waiting = [], _last_first(tops, None, 0)
    while waiting:
        steps.append(step := waiting.pop())
        if isinstance(run := step.part, AgentRun):
            waiting += _last_first([*run.llm_calls, *run.tool_calls, *run.retrievals, *run.sub_agents], run, step.depth)
    return steps


def place_results(steps: Iterable[Step], results: Iterable[Result]) -> list[Result]:
    """Put each result on the step that it judged, and return those that are about no one step."""
    by_target = grouped(results, lambda result: (str(result.level), result.span_id))
    for step in steps:
        step.results = worst_first(by_target.pop((step.kind, step.span.id.hex()), []))
    return worst_first(result for rest in by_target.values() for result in rest)


def worst_first(results: Iterable[Result]) -> list[Result]:
    """Failures, errors, passes, and then skips."""
    return sorted(results, key=lambda r: (r.passed is not False, r.status != "error", not r.passed, r.score or 0))


def bars_of(trace: Trace) -> list[Bar]:
    runs = {run.span: run for run in trace.agents}
    scale = 100 / ((trace.duration_ms or 1) * 1e6)
    bars: dict[Span, Bar] = {}
    for span in trace.spans:
        above = bars[span.parent] if span.parent else None
        left = min(max((span.start + span.skew - trace.start_time) * scale, 0), 99.6)
        width = min(max((span.end - span.start) * scale, 0.4), 100 - left)
        bars[span] = Bar(
            span, runs.get(span) or (above.run if above else None), above.depth + 1 if above else 0, left, width
        )
    return list(bars.values())


def _last_first(parts: list[Part], owner: AgentRun | None, depth: int) -> list[Step]:
    return [
        Step(part, part, depth + bool(owner)) if isinstance(part, AgentRun) else Step(part, owner, depth)
        for part in sorted(parts, key=_start)[::-1]
    ]


def _start(part: Part) -> int:
    """An agent that is used as a tool comes straight after that call, though others ran beside it."""
    if isinstance(part, AgentRun) and part.called_by:
        return part.called_by.start
    return part.start if isinstance(part, ToolCall) else part.span.start + part.span.skew
