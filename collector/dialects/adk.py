"""Google's Agent Development Kit: its `gcp.vertex.agent.*` attributes, and two habits of both its schemas."""

import re

from tracegrade.collector.dialects.convention import Convention, Facts, parsed
from tracegrade.collector.dialects.span import Kind, Span

_REQUEST = "gcp.vertex.agent.llm_request"
_RESPONSE = "gcp.vertex.agent.llm_response"
_TOOL_ARGUMENTS = "gcp.vertex.agent.tool_call_args"
_RELAYED = re.compile(
    r"For context:(?:\s*\[[^\]\n]+\] (?:said|called tool|`)|.{0,200}BEGIN_QUOTED_AGENT_CONTENT)", re.S
)


def is_relayed_context(text: str) -> bool:
    """After a handoff, what other agents did is shown to the model as if the user had written it."""
    return _RELAYED.match(text) is not None


def is_merged_tools(tool_name: str) -> bool:
    """Parallel calls get one more tool span, which stands for no call."""
    return tool_name == "(merged tools)"


def _kind(span: Span) -> Kind | None:
    if "openinference.span.kind" in span.attributes:
        return None
    return Kind.TOOL if _TOOL_ARGUMENTS in span.attributes else Kind.LLM


ADK = Convention(
    markers=(_REQUEST,),
    kind=_kind,
    facts=Facts(
        system_instructions=(parsed(_REQUEST, "config", "system_instruction"),),
        input_messages=(parsed(_REQUEST, "contents"),),
        output_messages=(parsed(_RESPONSE, "content"),),
        offered_tools=(parsed(_REQUEST, "config", "tools"),),
        tool_arguments=(_TOOL_ARGUMENTS,),
        tool_result=("gcp.vertex.agent.tool_response",),
        session_id=("gcp.vertex.agent.session_id",),
    ),
    namespaces=("gcp.vertex.",),
)
