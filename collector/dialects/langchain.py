"""LangChain's and LangGraph's own habits, which show through every instrumentation of them."""

import re
from collections.abc import Iterable
from typing import Any

from tracegrade.collector.dialects.span import Kind, Span
from tracegrade.collector.json_text import json_or_text

SESSION_KEYS = ("session_id", "thread_id", "conversation_id")  # in a run's metadata

_AGENT_PROPERTY = "traceloop.association.properties.lc_agent_name"
_AGENT_IN_LANGFUSE = "langfuse.observation.metadata.lc_agent_name"
_AGENT_IN_METADATA = re.compile(r'"lc_agent_name": ?("(?:[^"\\]|\\.)*")')
_METADATA_PREFIXES = ("traceloop.association.properties.", "langfuse.observation.metadata.", "langsmith.metadata.")
_NAMESPACE_KEYS = tuple(f"{prefix}langgraph_checkpoint_ns" for prefix in _METADATA_PREFIXES)
_INTEGRATION_KEYS = ("metadata", *(f"{prefix}ls_integration" for prefix in _METADATA_PREFIXES))
_NAMESPACE_IN_METADATA = re.compile(r'"langgraph_checkpoint_ns": ?"([^"]*)"')
# In JavaScript the message comes first: a list of the interrupts, and nothing for a handoff. The class follows it.
_INTERRUPT = re.compile(r"(?:[\w.]+\.|\[\n(?s:.*?)\n\]\n\n)?(?:GraphInterrupt|NodeInterrupt)\b|[(\[]Interrupt\(")
_CONTROL_FLOW = re.compile(rf"(?:[\w.]+\.|\n\n)?ParentCommand\b|Command\(graph=|{_INTERRUPT.pattern}")
_CLASS_ROLES = {"HumanMessage": "human", "AIMessage": "ai", "SystemMessage": "system", "ToolMessage": "tool"}


def agent_label(span: Span) -> str | None:
    """An agent stamps its name on every span inside it, and may have no span that says it is an agent."""
    attributes = span.attributes
    if _AGENT_PROPERTY in attributes:
        return span.text(_AGENT_PROPERTY) or None
    if "metadata" in attributes and (match := _AGENT_IN_METADATA.search(span.text("metadata"))):
        return str(json_or_text(match[1])) or None
    return span.text(_AGENT_IN_LANGFUSE).strip('"') or None if _AGENT_IN_LANGFUSE in attributes else None


def is_default_name(name: str) -> bool:
    """A graph or chain that its author did not name goes by its class. MLflow can rename any chain to its type."""
    return name in ("LangGraph", "CHAIN") or name.startswith("Runnable")


def kind_of_named_agent(name: str) -> Kind:
    """Some instrumentations call any run an agent if its name contains the word."""
    return Kind.AGENT if name == "AgentExecutor" else Kind.WORKFLOW


def named_graphs(model_calls: Iterable[Span]) -> dict[Span, str]:
    """The spans of the graphs that made these calls, with their names. Such a graph is an agent in all but label."""
    graphs: dict[Span, str] = {}
    for call in model_calls:
        if not (namespace := graph_namespace(call)) or agent_label(call):
            continue
        # Each graph adds "|node:id" to the namespace of whatever runs inside it.
        depth = namespace.count("|")
        graph = call.parent
        while graph and graph not in graphs and (outer := graph_namespace(graph)) and outer.count("|") >= depth:
            graph = graph.parent
        if graph is None or graph in graphs or graph.scope.name != call.scope.name:  # the graph's span may be lost
            continue
        if not is_default_name(name := _run_name(graph)):
            graphs[graph] = name
    return graphs


def graph_namespace(span: Span) -> str:
    """Names one run of one node, and is on every span inside it."""
    attributes = span.attributes
    if "metadata" in attributes and (match := _NAMESPACE_IN_METADATA.search(span.text("metadata"))):
        return match[1]
    for key in _NAMESPACE_KEYS:
        if key in attributes:
            return span.text(key)
    return ""


def is_prebuilt_agent(node: Span) -> bool:
    """The node is one of `create_agent`'s, which runs whatever tools its model asks for."""
    return any("langchain_create_agent" in text for text in map(node.text, _INTEGRATION_KEYS))


def _run_name(span: Span) -> str:
    """A graph with no name of its own, added to another as a node, goes by the node's."""
    name = span.text("traceloop.entity.name") or span.name
    if is_default_name(name) and (node := span.parent) and node.kind is not Kind.TOOL and graph_namespace(node):
        return node.text("traceloop.entity.name") or node.name
    return name


def is_control_flow(error: str) -> bool:
    """Handoffs and pauses travel up a graph as exceptions, and are recorded as errors."""
    return _CONTROL_FLOW.match(error) is not None


def is_interrupt(error: str) -> bool:
    return _INTERRUPT.match(error) is not None


def step_identity(span: Span) -> tuple[str, str]:
    """A resumed graph runs the paused node again, under the same name and namespace."""
    return span.name, graph_namespace(span)


def resumed_with(payload: Any) -> Any:
    """The person's reply, if the payload is the command that resumes a paused graph."""
    return payload.get("resume") if isinstance(payload, dict) and "goto" in payload else None


def unwrap_message(item: dict[str, Any]) -> dict[str, Any]:
    """The fields of a serialised message. Anything else is returned as it is."""
    if "lc" in item and isinstance(fields := item.get("kwargs"), dict):
        path = item.get("id")
        role = _CLASS_ROLES.get(str(path[-1]).removesuffix("Chunk")) if isinstance(path, list) and path else None
        return {"type": role, **fields}
    if "type" in item and isinstance(fields := item.get("data"), dict) and "content" in fields:
        return {"type": item["type"], **fields}
    return item


def bare_output(outputs: Any) -> Any:
    """A run's outputs are a mapping, so any other value is recorded under this one key."""
    return outputs["output"] if isinstance(outputs, dict) and outputs.keys() == {"output"} else outputs


def tool_message(result: Any) -> dict[str, Any] | None:
    """The ToolMessage in which a tool's result is wrapped, if it is."""
    fields = unwrap_message(result) if isinstance(result, dict) else {}
    return fields if fields.get("type") == "tool" and "content" in fields else None


def is_handoff_command(result: Any) -> bool:
    return isinstance(result, dict) and "graph" in result and bool(result.get("goto"))
