"""Count each model request once, however many layers of instrumentation recorded it."""

from collections import Counter
from operator import attrgetter

from tracegrade.collector.model.llm_call import LlmCall


def real_requests(calls: list[LlmCall], wrappers: dict[LlmCall, LlmCall]) -> list[LlmCall]:
    """`calls` has one entry for each LLM span, and `wrappers` gives the entry that each is nested in."""
    if len(calls) < 2:
        return calls
    wrapped = Counter(wrappers.values()) if wrappers else {}
    for call in calls:  # outer ones come first, so what is known passes down a chain of wrappers
        if (wrapper := wrappers.get(call)) and wrapped[wrapper] == 1:
            call.spans += wrapper.spans[:3]
    innermost = sorted([call for call in calls if call not in wrapped], key=attrgetter("start"))
    requests: list[LlmCall] = []
    for call in innermost:
        if requests and _is_seen_twice(requests[-1], call):
            requests[-1].spans += call.spans
        else:
            requests.append(call)
    return requests


def _is_seen_twice(outer: LlmCall, inner: LlmCall) -> bool:
    """A framework's instrumentation and its model client's may each record a request, side by side."""
    if inner.span.start >= outer.span.end or inner.span.scope.name == outer.span.scope.name:
        return False
    if inner.span.end > outer.span.end and inner.span.start != outer.span.start:
        return False
    if inner.input_tokens is None:
        return inner.error and outer.error and inner.model == outer.model
    return (inner.input_tokens, inner.output_tokens) == (outer.input_tokens, outer.output_tokens)
