"""Count each model request once, however many layers of instrumentation recorded it."""

from collections import Counter
from operator import attrgetter

from tracegrade.collector.dialects import logfire
from tracegrade.collector.model.llm_call import LlmCall

_MAX_OPEN_STREAMS = 100  # unbounded, a long trace would take quadratic time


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
        span = call.span
        if span.start == span.end and logfire.ends_a_stream(span) and (opener := _opener(call, requests)):
            opener.spans += call.spans
            opener.span.end = span.end  # or the request would seem to take no longer than its first byte
        elif requests and _is_seen_twice(requests[-1], call):
            requests[-1].spans += call.spans
        else:
            requests.append(call)
    return requests


def _opener(end: LlmCall, requests: list[LlmCall]) -> LlmCall | None:
    """The request whose stream this is the end of."""
    prompt = logfire.prompt_of(end.span)
    for call in reversed(requests[-_MAX_OPEN_STREAMS:]):
        if call.input_tokens is None and not call.error and logfire.prompt_of(call.span) == prompt:
            return call
    return None


def _is_seen_twice(outer: LlmCall, inner: LlmCall) -> bool:
    """A framework's instrumentation and its model client's may each record a request, side by side."""
    if inner.span.start >= outer.span.end or inner.span.scope.name == outer.span.scope.name:
        return False
    if inner.span.end > outer.span.end and inner.span.start != outer.span.start:
        return False
    if inner.input_tokens is None:
        return inner.error and outer.error and inner.model == outer.model
    return (inner.input_tokens, inner.output_tokens) == (outer.input_tokens, outer.output_tokens)
