"""What lists and filters need to know of a trace, so that they never open its chunks."""

import logging
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec

from tracegrade.collector.model import AgentRun, ToolCall, Trace, stand_in
from tracegrade.collector.tags import attribute_tag, sample_position, tag
from tracegrade.store.columns import MAX_INTEGER

MAX_SEARCHED_CHARACTERS = 65_536
MAX_ATTRIBUTE_LENGTH = 256
_MAX_ATTRIBUTES = 64
_MAX_LISTED_NAMES = 50

log = logging.getLogger(__name__)


class Listing(msgspec.Struct, array_like=True):
    """Stored as a MessagePack array, so a new field goes last and has a default."""

    complete: bool
    duration_ms: float | None
    spans_by_service: dict[str, int]
    session_id: str | None = None
    user_id: str | None = None
    error: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    llm_call_count: int = 0
    agent_names: list[str] = []
    tool_names: list[str] = []
    own_tools: dict[str, bool | None] | None = None  # whether a call of each failed; internal ones are left out
    model_failed: bool = False
    calls_missing: bool = False  # the run paused, or asked for tools that were not recorded


decode_listing = msgspec.msgpack.Decoder(Listing).decode


def listing_of(stored: Any) -> Listing:
    """From a row of `summaries`."""
    return decode_listing(stored.listing)


class Summary(msgspec.Struct):
    records: int
    whole: bool
    start_time: int
    service: str
    listing: Listing
    sample: int
    version: str | None = None
    environment: str | None = None
    input: str | None = None
    output: str | None = None
    tags: set[int] = set()


def summarise(trace: Trace, received_at: int) -> Summary:
    try:
        return _summary(trace, received_at)
    except Exception:
        return _summary(stand_in(trace.trace_id), received_at)


def _summary(trace: Trace, received_at: int) -> Summary:
    spans_by_service: dict[str, int] = {}
    for span in trace.spans:
        spans_by_service[span.service] = spans_by_service.get(span.service, 0) + 1
    summary = Summary(
        records=trace.records,
        whole=trace.whole,
        start_time=start_time_of(trace, received_at),
        service=trace.service,
        listing=Listing(trace.complete, trace.duration_ms, spans_by_service),
        sample=sample_position(trace.session_id or trace.trace_id),
    )
    for name in spans_by_service:
        summary.tags.add(tag("service", name))
    try:
        _add_what_was_read(summary, trace)
    except Exception:
        log.exception("Trace %s could not be read in full. It is listed with what was read.", trace.trace_id)
        if (session_id := summary.listing.session_id) is not None:  # or its conversation would not find it
            summary.tags.add(tag("session_id", session_id))
    return summary


def start_time_of(trace: Trace, received_at: int) -> int:
    return min(trace.start_time or received_at, MAX_INTEGER)


def _add_what_was_read(summary: Summary, trace: Trace) -> None:
    listing, tags = summary.listing, summary.tags
    _add_names(listing.agent_names, tags, "agent", trace.agents)
    _add_names(listing.tool_names, tags, "tool", trace.tool_calls)
    listing.llm_call_count = len(trace.llm_calls)
    listing.input_tokens, listing.output_tokens = trace.input_tokens, trace.output_tokens
    listing.session_id, listing.user_id, listing.error = trace.session_id, trace.user_id, trace.error
    summary.version, summary.environment = trace.version, trace.environment
    summary.input = (question := trace.input) and question[:MAX_SEARCHED_CHARACTERS]
    summary.output = (answer := trace.output) and answer[:MAX_SEARCHED_CHARACTERS]
    for name, value in (
        ("version", summary.version),
        ("environment", summary.environment),
        ("session_id", listing.session_id),
        ("user_id", listing.user_id),
        ("error", "true" if listing.error else None),
    ):
        if value is not None:
            tags.add(tag(name, value))
    tags.update(islice(_attribute_tags(trace), _MAX_ATTRIBUTES))
    _add_outcomes(listing, trace)


def _add_names(listed: list[str], tags: set[int], field: str, named: Sequence[AgentRun | ToolCall]) -> None:
    for each in named:
        if (its_tag := tag(field, each.name)) not in tags:
            tags.add(its_tag)
            listed.append(each.name)
    del listed[_MAX_LISTED_NAMES:]


def _attribute_tags(trace: Trace) -> Iterator[int]:
    for name, value in trace.attributes.items():
        for item in value if isinstance(value, list) else (value,):
            if len(item) <= MAX_ATTRIBUTE_LENGTH if isinstance(item, str) else isinstance(item, (int, float)):
                yield attribute_tag(name, item)


def _add_outcomes(listing: Listing, trace: Trace) -> None:
    failed: dict[str, bool | None] = {}
    for call in trace.tool_calls:
        if not call.internal and not failed.get(call.name):
            failed[call.name] = failed.get(call.name) if call.error is None else call.error
    listing.own_tools = failed if len(failed) <= _MAX_LISTED_NAMES else dict(islice(failed.items(), _MAX_LISTED_NAMES))
    listing.model_failed = (last := trace.answering_call) is not None and last.error
    is_paused = trace.output is None and trace.awaiting_input  # asking reads every span, so an answer settles it
    listing.calls_missing = trace.unknown_tool_calls or is_paused or len(failed) > _MAX_LISTED_NAMES
