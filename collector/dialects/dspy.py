"""DSPy's habits under OpenInference."""

from typing import Any

from tracegrade.collector.dialects.convention import dig
from tracegrade.collector.dialects.reprs import from_repr
from tracegrade.collector.dialects.span import Source, Span


def is_dspy(span: Span) -> bool:
    return bool(span.scope.name.endswith(".dspy"))


def tool_name(span: Span) -> str | None:
    return span.name.removesuffix(".__call__").removesuffix(".acall") if is_dspy(span) else None


def request(span: Span) -> Any:
    """Recent releases pass the model a request object and get a response object, and both are recorded printed."""
    return from_repr(dig(span.structured(span.get("input.value")), "prompt")) if is_dspy(span) else None


def in_response(*path: str) -> Source:
    return lambda span: dig(from_repr(span.structured(span.get("output.value"))), *path) if is_dspy(span) else None
