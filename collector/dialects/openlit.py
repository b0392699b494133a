"""Where OpenLIT departs from the GenAI conventions. Each of its instrumentors has a scope of its own."""

from typing import Any

from tracegrade.collector.dialects.convention import Convention, Facts, parsed
from tracegrade.collector.dialects.delegation import transfer_to
from tracegrade.collector.dialects.langchain import is_default_name, kind_of_named_agent
from tracegrade.collector.dialects.reprs import from_repr, printed_tool_message
from tracegrade.collector.dialects.span import Kind, Span

_OPERATION = "gen_ai.operation.name"
_AGENT = "gen_ai.agent.name"
_WORKFLOW = "gen_ai.workflow.name"
_HANDED_OFF_BY = "gen_ai.agent.source"


def _graph_kind(span: Span) -> Kind | None:
    """It calls every node an agent. The agent is the graph."""
    if span.text(_OPERATION) == "invoke_agent":
        return Kind.OTHER
    return Kind.AGENT if (name := span.text(_WORKFLOW)) and not is_default_name(name) else None


def _chain_kind(span: Span) -> Kind | None:
    return kind_of_named_agent(span.text(_AGENT)) if span.text(_OPERATION) == "invoke_agent" else None


def _openai_agents_kind(span: Span) -> Kind | None:
    """It also calls a handoff an agent, and so each turn of the loop."""
    if span.text(_OPERATION) != "invoke_agent":
        return None
    if _HANDED_OFF_BY in span.attributes:
        return Kind.TOOL
    return None if _AGENT in span.attributes else Kind.OTHER


def _handoff_name(span: Span) -> str | None:
    return transfer_to(span.text(_AGENT)) if _HANDED_OFF_BY in span.attributes else None


def _printed_arguments(span: Span) -> Any:
    return from_repr(text) if (text := span.text("gen_ai.tool.call.arguments")).startswith("{'") else None


OPENLIT_LANGGRAPH = Convention(
    scopes=("openlit.instrumentation.langgraph",),
    kind=_graph_kind,
    facts=Facts(agent_name=(_WORKFLOW,)),
    namespaces=("openlit.",),
)
OPENLIT_LANGCHAIN = Convention(
    scopes=("openlit.instrumentation.langchain",),
    kind=_chain_kind,
    facts=Facts(
        input=(parsed("gen_ai.workflow.input"),),
        output=(parsed("gen_ai.workflow.output"),),
        tool_arguments=(_printed_arguments,),
        tool_result=(lambda span: printed_tool_message(span.text("gen_ai.tool.call.result")),),
    ),
)
OPENLIT_OPENAI_AGENTS = Convention(
    scopes=("openlit.instrumentation.openai_agents",),
    kind=_openai_agents_kind,
    facts=Facts(tool_name=(_handoff_name,)),
)
