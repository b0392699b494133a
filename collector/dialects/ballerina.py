"""The ballerina/ai module. It follows the GenAI conventions, with some names of its own and every value a string."""

from tracegrade.collector.dialects.convention import Convention, Facts, parsed, said_by
from tracegrade.collector.dialects.span import Kind, Source, Span

_KINDS = {"knowledge_base_retrieve": Kind.RETRIEVAL, "invoke_agent": Kind.AGENT}


def _kind(span: Span) -> Kind | None:
    return _KINDS.get(span.text("gen_ai.operation.name")) if span.text("span.type") == "ai" else None


def _plain_text(role: str, key: str) -> Source:
    """An agent's span holds this turn's question and answer as text, where the conventions have messages."""
    said = (said_by(role, key),)
    return lambda span: span.first(said) if span.kind is Kind.AGENT and _kind(span) else None


BALLERINA = Convention(
    markers=("span.type",),
    kind=_kind,
    facts=Facts(
        input=(_plain_text("user", "gen_ai.input.messages"),),
        output=(_plain_text("assistant", "gen_ai.output.messages"),),
        offered_tools=(parsed("gen_ai.input.tools"),),
        tool_arguments=("gen_ai.tool.arguments",),
        tool_result=("gen_ai.tool.output",),
        query=("gen_ai.knowledge_base.retrieve.input.query",),
        documents=(parsed("gen_ai.knowledge_base.retrieve.output"),),
        data_source=("gen_ai.knowledge_base.name",),
        top_k=("gen_ai.knowledge_base.retrieve.input.limit",),
        # Its tracer marks a failure with a tag, and may leave the status unset.
        failed=(lambda span: span.get("error") in (True, "true") or None,),
        error_message=("error.message",),
        environment=("openchoreo.dev/environment-uid",),
    ),
    namespaces=("span.type", "src.", "entrypoint.", "listener.", "protocol"),
)
