"""Haystack's own tracing: the `haystack.*` attributes."""

from typing import Any

from tracegrade.collector.dialects.convention import Convention, Facts, dig, first_of, parsed
from tracegrade.collector.dialects.span import Kind, Source, Span

_INPUT = "haystack.component.input"
_OUTPUT = "haystack.component.output"
_STEP_INPUT = "haystack.agent.step.llm.input"
_STEP_OUTPUT = "haystack.agent.step.llm.output"
_KINDS = {
    "haystack.pipeline.run": Kind.WORKFLOW,
    "haystack.async_pipeline.run": Kind.WORKFLOW,
    "haystack.agent.run": Kind.AGENT,
    "haystack.agent.step.llm": Kind.LLM,
    "haystack.agent.step.tool": Kind.TOOL,
}
_COMPONENTS = {"Generator": Kind.LLM, "Retriever": Kind.RETRIEVAL, "Embedder": Kind.EMBEDDING}


def _kind(span: Span) -> Kind | None:
    component = span.text("haystack.component.type")
    return _KINDS.get(span.name) or next(
        (kind for end, kind in _COMPONENTS.items() if component.endswith(end)), Kind.OTHER
    )


def _agent_name(span: Span) -> Any:
    """An agent has no name but that of its component in a pipeline."""
    return span.parent.get("haystack.component.name") if span.parent else None


def in_components(key: str, *path: str) -> Source:
    """A pipeline's input and output are keyed by component."""

    def read(span: Span) -> Any:
        values = dig(span.structured(span.get(key)), *path) if key in span.attributes else None
        if not isinstance(values, dict):
            return None
        return {name: value for fields in values.values() if isinstance(fields, dict) for name, value in fields.items()}

    return read


def _reply(span: Span) -> Any:
    return span.first((parsed(_STEP_OUTPUT), parsed(_OUTPUT)))


def _in_meta(*paths: tuple[str, ...]) -> Source:
    """A chat model's facts are on its reply, and a text model's beside it."""

    def read(span: Span) -> Any:
        match _reply(span):
            case {"replies": [{"meta": meta}, *_]} | {"meta": [meta, *_]}:
                return next((value for path in paths if (value := dig(meta, *path)) is not None), None)
        return None

    return read


def _prompt(span: Span) -> Any:
    given = span.first((parsed(_STEP_INPUT), parsed(_INPUT)))
    return first_of(given, "messages", "prompt") if isinstance(given, dict) else None


HAYSTACK = Convention(
    span_prefix="haystack.",
    kind=_kind,
    facts=Facts(
        agent_name=(_agent_name,),
        input=(parsed("haystack.agent.input"), in_components("haystack.pipeline.input_data")),
        output=(parsed("haystack.agent.output"), in_components("haystack.pipeline.output_data")),
        model=(_in_meta(("model",)),),
        input_tokens=(_in_meta(("usage", "prompt_tokens"), ("usage", "input_tokens")),),
        output_tokens=(_in_meta(("usage", "completion_tokens"), ("usage", "output_tokens")),),
        finish_reason=(_in_meta(("finish_reason",)),),
        input_messages=(_prompt,),
        output_messages=(lambda span: dig(_reply(span), "replies"),),
        tool_name=("haystack.tool.name",),
        tool_arguments=("haystack.agent.step.tool.input",),
        tool_result=("haystack.agent.step.tool.output",),
        tool_failed=("haystack.tool.error",),
        query=(parsed(_INPUT, "query"),),
        documents=(parsed(_OUTPUT, "documents"),),
    ),
    namespaces=("haystack.",),
)
