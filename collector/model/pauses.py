"""Where a trace stopped to wait for a person. Nothing is read until it is asked for."""

from tracegrade.collector.dialects.breakpoints import node_before_breakpoint
from tracegrade.collector.dialects.langchain import graph_namespace, step_identity
from tracegrade.collector.dialects.openai_agents import never_returned
from tracegrade.collector.dialects.span import TOOL, Span
from tracegrade.collector.model.lazy import lazy
from tracegrade.collector.model.llm_call import LlmCall
from tracegrade.collector.model.span_facts import has_failed, has_paused

_LEVELS_TO_RUNNER = 8  # unbounded, deeply nested tools would take quadratic time


def is_held(tool: Span, llm_calls: list[LlmCall]) -> bool:
    """The run ended well with this call still waiting: no model heard of it again."""
    if not llm_calls or tool.start < llm_calls[-1].span.end:
        return False
    if has_paused(tool):
        return True
    path = [tool]
    while (parent := path[-1].parent) and len(path) < _LEVELS_TO_RUNNER:
        path.append(parent)
    return never_returned(tool, path) and not any(map(has_failed, path))


def _ended_before(span: Span, rerun: Span) -> bool:
    """Mastra resumes a run inside the span that it had ended, which so stands for the whole."""
    return span.end <= rerun.start and span is not rerun.parent


class Pauses:
    def __init__(self, spans: list[Span], llm_calls: list[LlmCall]) -> None:
        self._llm_calls = llm_calls
        self._spans = spans

    @lazy
    def _steps(self) -> list[tuple[Span, Span | None]]:
        """Each step that paused, and its last run if the application resumed it within this trace.

        A tool's pause stops the run only if it reaches the step around the tool, or nothing follows it.
        """
        paused = [span for span in self._spans if span.kind is not TOOL and has_paused(span)]
        if not (paused := paused or self._unmarked_steps()):
            return []
        last_runs = {step_identity(span): span for span in sorted(self._spans, key=lambda span: span.start)}
        pairs = ((span, last_runs[step_identity(span)]) for span in paused)
        return [(span, last if last is not span and last.start >= span.end else None) for span, last in pairs]

    def _unmarked_steps(self) -> list[Span]:
        """Steps that recorded no pause, and that the trace ends on with tools still to run."""
        if not self._llm_calls:
            return []
        last = self._llm_calls[-1]
        later = [span for span in self._spans if span.start >= last.span.end and span is not last.span]
        if tools := [span for span in later if span.kind is TOOL]:
            return [tool.parent for tool in tools if tool.parent and is_held(tool, self._llm_calls)]
        asks_for_tools = graph_namespace(last.span) and last.tool_requests
        return [node] if asks_for_tools and (node := node_before_breakpoint(last.span, later)) else []

    @property
    def outstanding(self) -> bool:
        return any(rerun is None for _, rerun in self._steps)

    @lazy
    def unfinished(self) -> set[Span]:
        """The spans that ended while a step inside them was waiting."""
        found: set[Span] = set()
        for paused, rerun in sorted(self._steps, key=lambda step: step[1] is not None):
            span: Span | None = paused
            while span and span not in found and (rerun is None or _ended_before(span, rerun)):
                found.add(span)
                span = span.parent
        return found
