"""LangChain's and LangGraph's own habits, which show through every instrumentation of them."""

import re
from typing import Any

from tracegrade.collector.dialects.span import Span
from tracegrade.collector.json_text import json_or_text

UNNAMED_GRAPH = "LangGraph"

_AGENT_PROPERTY = "traceloop.association.properties.lc_agent_name"
_AGENT_IN_METADATA = re.compile(r'"lc_agent_name": ?("(?:[^"\\]|\\.)*")')
_CONTROL_FLOW = re.compile(
    r"(?:[\w.]+\.)?(?:ParentCommand|GraphInterrupt|NodeInterrupt)\b|Command\(graph=|[(\[]Interrupt\("
)
_CLASS_ROLES = {"HumanMessage": "human", "AIMessage": "ai", "SystemMessage": "system", "ToolMessage": "tool"}


def agent_label(span: Span) -> str | None:
    """An agent stamps its name on every span inside it, and may have no span that says it is an agent."""
    attributes = span.attributes
    if _AGENT_PROPERTY in attributes:
        return span.text(_AGENT_PROPERTY) or None
    if "metadata" in attributes and (match := _AGENT_IN_METADATA.search(span.text("metadata"))):
        return str(json_or_text(match[1])) or None
    return span.text("langfuse.observation.metadata.lc_agent_name").strip('"') or None


def is_control_flow(error: str) -> bool:
    """Handoffs and pauses travel up a graph as exceptions, and are recorded as errors."""
    return _CONTROL_FLOW.match(error) is not None


def unwrap_message(item: dict[str, Any]) -> dict[str, Any]:
    """The fields of a serialised message. Anything else is returned as it is."""
    if "lc" in item and isinstance(fields := item.get("kwargs"), dict):
        path = item.get("id")
        role = _CLASS_ROLES.get(str(path[-1]).removesuffix("Chunk")) if isinstance(path, list) and path else None
        return {"type": role, **fields}
    if "type" in item and isinstance(fields := item.get("data"), dict) and "content" in fields:
        return {"type": item["type"], **fields}
    return item


def tool_message(result: Any) -> dict[str, Any] | None:
    """The ToolMessage in which a tool's result is wrapped, if it is."""
    fields = unwrap_message(result) if isinstance(result, dict) else {}
    return fields if fields.get("type") == "tool" and "content" in fields else None


def is_handoff_command(result: Any) -> bool:
    return isinstance(result, dict) and "graph" in result and bool(result.get("goto"))
