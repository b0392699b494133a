"""What a dialect declares: how it marks a span's kind, and where it keeps each fact."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tracegrade.collector.dialects.span import Kind, Source, Span, attribute

Sources = tuple[Source, ...]


@dataclass(frozen=True, slots=True)
class Facts:
    """Each field lists where to look, best first."""

    agent_name: Sources = ()
    agent_version: Sources = ()
    max_iterations: Sources = ()
    owner_name: Sources = ()  # on a call, the agent that made it
    workflow_name: Sources = ()
    # What an agent, workflow or step was given and gave back: messages, text, or the application's own structure.
    input: Sources = ()
    output: Sources = ()
    transcript: Sources = ()  # all of an agent's messages, in which the question may be followed by its own prompts

    model: Sources = ()
    provider: Sources = ()
    temperature: Sources = ()
    input_tokens: Sources = ()
    output_tokens: Sources = ()
    cache_read_tokens: Sources = ()
    first_token_ms: Sources = ()
    finish_reason: Sources = ()
    system_instructions: Sources = ()
    input_messages: Sources = ()
    output_messages: Sources = ()
    offered_tools: Sources = ()

    tool_name: Sources = ()
    tool_call_id: Sources = ()
    tool_arguments: Sources = ()
    tool_result: Sources = ()
    tool_failed: Sources = ()

    query: Sources = ()
    documents: Sources = ()
    data_source: Sources = ()
    top_k: Sources = ()

    failed: Sources = ()
    error_message: Sources = ()
    paused: Sources = ()
    session_id: Sources = ()
    user_id: Sources = ()
    # From the metadata that a run passes down to its calls. Read from one call, and only if no span has the above.
    run_session_id: Sources = ()
    run_user_id: Sources = ()
    environment: Sources = ()


@dataclass(frozen=True, slots=True)
class Convention:
    kind: Callable[[Span], Kind | None]  # None leaves the span to the next convention
    facts: Facts
    markers: tuple[str, ...] = ()  # `kind` is asked only about spans that have one of these attributes
    scopes: tuple[str, ...] = ()  # or it leads on all spans of these instrumentation scopes, and costs others nothing
    namespaces: tuple[str, ...] = ()  # attribute prefixes that are the instrumentation's, not the application's
    span_prefix: str = ""  # claims spans by their name, for a convention with no marker that mixes with no other
    metadata_prefixes: tuple[str, ...] = ()  # prefixes under which it passes on the application's own attributes


def parsed(key: str, *path: str) -> Source:
    """The source that reads attribute `key` as JSON, and follows `path` into it."""

    def read(span: Span) -> Any:
        if key not in span.attributes:
            return None
        value = span.structured(attribute(span.attributes, key))
        return dig(value, *path) if path else value

    return read


def said_by(role: str, key: str) -> Source:
    """The source for an attribute that holds one message's exact text, even if that text is JSON."""

    def read(span: Span) -> Any:
        is_said = key in span.attributes and (text := attribute(span.attributes, key)) is not None
        return [{"role": role, "content": text}] if is_said else None

    return read


def indexed_prompt(prefix: str, written_last: tuple[str, ...]) -> Source:
    """The source for messages flattened to one attribute a field, which an SDK's limit on attributes can cut.

    If attributes were dropped and none of `written_last` survived, the newest went. What is left then ends with an
    earlier turn's question, so it is not used.
    """

    def read(span: Span) -> Any:
        messages = span.indexed(prefix)
        if messages and span.raw.dropped_attributes_count:
            span.cut = True
            if not any(key in span.attributes for key in written_last):
                return None
        return messages

    return read


def dig(value: Any, *path: str) -> Any:
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def first_of(mapping: dict[str, Any], *keys: str) -> Any:
    for key in keys:
        if key in mapping and (value := mapping[key]) is not None:
            return value
    return None
