"""The answers that a target gave, and whether all of each was recorded."""

from collections.abc import Iterable
from dataclasses import dataclass

from tracegrade.collector.model import AgentRun, LlmCall, Span, Trace, Turn
from tracegrade.evaluators.outcomes import Skip
from tracegrade.evaluators.targets import Target
from tracegrade.evaluators.views.spans import Lacking, LlmView
from tracegrade.evaluators.views.turns import AgentView, TraceView

_NOT_RECORDED = Skip("content_not_captured", "The sender cut the answer or did not record it.")
_CUT = Skip("content_not_captured", "The sender cut the answer short, and the rest could change the result.")
_ASKED_FOR_TOOLS = Skip("no_output", "The model wrote no text: it only asked for tools.")
_HANDED_OVER = Skip("no_output", "The agent handed over to another, and gave no answer of its own.")
_SHORTEST_LIMIT = 50  # below it, attributes of one length are chance


@dataclass(frozen=True, slots=True)
class Answer:
    text: str  # as much as was recorded
    doubt: Skip | None = None  # why `text` cannot be taken for the whole answer


def answers(target: Target) -> list[Answer]:
    """One for each turn of a conversation, and otherwise one."""
    if target.call:
        return [_of_call(target.call)]
    if target.run:
        return [_of_run(target.run)]
    return [_of_trace(trace) for trace in (target.conversation.turns if target.conversation else [target.trace])]


def was_cut(text: str, spans: Iterable[Span]) -> bool:
    """An SDK cuts long attributes to one length and leaves no mark.

    So a text was cut if it ends one of the longest attributes, and a different one is exactly as long.
    """
    values = {value.string_value for span in spans for value in span.attributes.values()}
    limit = max(map(len, values), default=0)
    longest = [value for value in values if len(value) == limit]
    ending = text.rstrip()
    return limit >= _SHORTEST_LIMIT and len(longest) > 1 and any(each.rstrip().endswith(ending) for each in longest)


def _of_call(call: LlmCall) -> Answer:
    if call.output is None and call.tool_requests:
        return Answer("", _ASKED_FOR_TOOLS)
    return _read(LlmView(call), call.spans)


def _of_run(run: AgentRun) -> Answer:
    if run.output is None and run.tool_calls and run.tool_calls[-1].internal:
        return Answer("", _HANDED_OVER)
    return _read(AgentView(run), _answering_spans(run, run.inner_span))


def _of_trace(trace: Trace) -> Answer:
    innermost = trace.agents[-1].inner_span if trace.agents else trace.span
    return _read(TraceView(trace), _answering_spans(trace, innermost))


def _answering_spans(turn: Turn, otherwise: Span) -> list[Span]:
    spans = list(turn.answering_call.spans[::-1]) if turn.answering_call else [otherwise]
    while spans[-1] is not turn.span and spans[-1].parent:
        spans.append(spans[-1].parent)
    return spans


def _read(view: LlmView | AgentView | TraceView, spans: list[Span]) -> Answer:
    try:
        text = view.output
    except Lacking as lacking:
        return Answer("", None if lacking.skip.reason == "no_output" else _NOT_RECORDED)
    return Answer(text, _CUT if text.strip() and was_cut(text, spans) else None)
