"""What can be asked of a span of any kind."""

from typing import Any

from tracegrade.collector.dialects.langchain import is_control_flow, is_interrupt
from tracegrade.collector.dialects.pydantic_ai import awaits_approval
from tracegrade.collector.dialects.span import STATUS_ERROR, Span, attribute
from tracegrade.collector.json_text import as_text, json_or_text

_MAX_NAME_LENGTH = 256
_MAX_NUMBER = 2**40  # so that no sum of them outgrows a 64-bit column


def has_failed(span: Span) -> bool:
    if span.raw.status.code != STATUS_ERROR and not span.first(span.sources.failed):
        return False
    return not (is_control_flow(error_type(span) or "") or is_control_flow(error_message(span) or ""))


def has_paused(span: Span) -> bool:
    """It stopped to wait for a person. Some instrumentations record that as an error, and some under status OK."""
    if span.sources.paused and span.first(span.sources.paused):
        return True
    raw = span.raw
    raised = raw.status.code == STATUS_ERROR or (raw.events and any(event.name == "exception" for event in raw.events))
    has_error = raised or span.first(span.sources.error_message) is not None
    return awaits_approval(span) or (
        has_error and (is_interrupt(error_type(span) or "") or is_interrupt(error_message(span) or ""))
    )


def error_type(span: Span) -> str | None:
    return to_text(span.get("error.type") or attribute(_exception(span), "exception.type"))


def error_message(span: Span) -> str | None:
    message = attribute(_exception(span), "exception.message") or span.raw.status.message
    return to_text(message or span.first(span.sources.error_message))


def _exception(span: Span) -> Any:
    """Its attributes, undecoded: the stack trace is long, and seldom wanted."""
    for event in reversed(span.raw.events):
        if event.name == "exception":
            return event.attributes
    return {}


def duration_ms(start: int, end: int) -> float | None:
    return (end - start) / 1e6 if 0 < start <= end else None


def to_text(value: Any) -> str | None:
    return None if value is None else as_text(value)


def to_name(value: Any) -> str | None:
    """Names are indexed and listed, so their length is bounded."""
    return None if value is None else as_text(value).strip()[:_MAX_NAME_LENGTH] or None


def to_number(value: Any) -> float | None:
    value = json_or_text(value)
    return value if type(value) in (int, float) and abs(value) < _MAX_NUMBER else None


def to_count(value: Any) -> int | None:
    if type(value) is int:
        return value if 0 <= value < _MAX_NUMBER else None
    number = to_number(value)
    return int(number) if number is not None and number >= 0 else None
