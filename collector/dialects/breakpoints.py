"""LangGraph's `interrupt_before`. It raises nothing: the graph ends as if it had finished."""

import re

from tracegrade.collector.dialects.convention import dig
from tracegrade.collector.dialects.langchain import graph_namespace, is_prebuilt_agent
from tracegrade.collector.dialects.messages import read_messages
from tracegrade.collector.dialects.span import Span
from tracegrade.collector.json_text import as_text

_ROUTE_TO_TOOLS = re.compile(r"""tools$|.{0,40}\bnode"?[=:] ?['"]tools['"]""")  # the node's name, or a Send to it


def node_before_breakpoint(last_call: Span, later: list[Span]) -> Span | None:
    """The node that made the last model call, if its graph was bound for the tools and ended there.

    A graph that merely fails to run its tools is broken, not paused, so the way to them must be seen.
    """
    namespace = graph_namespace(last_call)
    if not namespace or not all(graph_namespace(span) in ("", namespace) or _lets_pass(span) for span in later):
        return None
    node = last_call
    while node.parent and graph_namespace(node.parent) == namespace:
        node = node.parent
    if (graph := node.parent) is None or not (is_prebuilt_agent(node) or any(map(_routes_to_tools, later))):
        return None
    messages = read_messages(dig(graph.first(graph.sources.output), "messages"), "assistant")
    return node if messages and messages[-1].tool_calls else None


def _lets_pass(span: Span) -> bool:
    """It is a middleware's hook between the model and the tools, and did not end the run."""
    if ".after_model:" not in graph_namespace(span).rpartition("|")[2]:
        return False
    update = span.first(span.sources.output)
    return "end" not in (update, dig(update, "jump_to"))  # OpenInference records a lone value without its key


def _routes_to_tools(span: Span) -> bool:
    return _ROUTE_TO_TOOLS.match(as_text(span.first(span.sources.output))) is not None
