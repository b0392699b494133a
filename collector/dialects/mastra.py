"""Mastra. It follows the GenAI conventions, but keeps what agents, workflows and models said under `mastra.*`."""

from typing import Any

from tracegrade.collector.dialects.convention import Convention, Facts, dig, parsed
from tracegrade.collector.dialects.span import STATUS_ERROR, Kind, Span
from tracegrade.collector.json_text import as_text

_AGENT_OUTPUT = "mastra.agent_run.output"


def _kind(span: Span) -> Kind | None:
    """A resumed run records its last model call again, tokens included, without making it."""
    is_replayed = (
        span.text("mastra.span.type") == "model_inference"
        and "mastra.metadata.resumed" in span.attributes
        and span.first(("gen_ai.input.messages", "mastra.completion_start_time")) is None
        and span.raw.status.code != STATUS_ERROR
    )
    return Kind.OTHER if is_replayed else None


def _question(span: Span) -> Any:
    """Text or messages. A stored message, such as a sub-agent is given, has its parts one level down."""
    given = span.structured(span.get("mastra.agent_run.input"))
    if isinstance(given, list) and given and (parts := dig(given[-1], "content", "parts")):
        return [{**given[-1], "content": parts}]
    return given


def _answer(span: Span) -> Any:
    output = span.structured(span.get(_AGENT_OUTPUT))
    answer = dig(output, "object") or dig(output, "text")
    return [{"role": "assistant", "content": as_text(answer)}] if answer else None


def _prompt(span: Span) -> Any:
    """Tool calls and results are only named in a prompt. The generation above has those of earlier turns in full."""
    recorded = span.structured(span.get("gen_ai.input.messages"))
    generation = span.parent and span.parent.parent
    if not generation or not isinstance(recorded, list):
        return recorded
    opening = dig(generation.structured(generation.get("mastra.model_generation.input")), "messages")
    if not isinstance(opening, list) or _roles(opening) != _roles(recorded[: len(opening)]):
        return recorded
    earlier = [full if "[tool" in as_text(short) else short for short, full in zip(recorded, opening, strict=False)]
    return earlier + recorded[len(earlier) :]


def _roles(messages: list[Any]) -> list[Any]:
    return [dig(message, "role") for message in messages]


def _reply(span: Span) -> Any:
    """The reply is on the step around the model call."""
    step = span.parent
    reply = step.structured(step.get("mastra.model_step.output")) if step else None
    return {**reply, "role": "assistant"} if reply and isinstance(reply, dict) else None


def _offered_tools(span: Span) -> Any:
    """Only the agent lists them. A model call is at most three levels below it."""
    for _ in range(3):
        span = span.parent or span
        if span.kind is Kind.AGENT:
            return span.structured(span.get("gen_ai.tool.definitions"))
    return None


def _is_suspended(span: Span) -> bool | None:
    return span.text(_AGENT_OUTPUT).startswith('{"status":"suspended"') or None


MASTRA = Convention(
    scopes=("@mastra/otel-exporter", "@mastra/otel-bridge"),
    kind=_kind,
    facts=Facts(
        input=(_question, parsed("mastra.workflow_run.input")),
        output=(_answer, parsed("mastra.workflow_run.output")),
        input_messages=(_prompt,),
        output_messages=(parsed("gen_ai.output.messages"), _reply),
        offered_tools=(parsed("gen_ai.tool.definitions"), _offered_tools),
        paused=(_is_suspended,),
    ),
    namespaces=("mastra.",),
    metadata_prefixes=("mastra.metadata.",),
)
