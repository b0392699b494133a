"""Every convention, and the order in which they are asked. One span may speak several."""

from collections.abc import Callable
from dataclasses import fields
from functools import lru_cache
from typing import Any

from tracegrade.collector.dialects.adk import ADK
from tracegrade.collector.dialects.ballerina import BALLERINA
from tracegrade.collector.dialects.convention import Convention, Facts
from tracegrade.collector.dialects.genai import GENAI, OLDER_GENAI
from tracegrade.collector.dialects.haystack import HAYSTACK
from tracegrade.collector.dialects.langfuse import LANGFUSE
from tracegrade.collector.dialects.langsmith import LANGSMITH
from tracegrade.collector.dialects.litellm import LITELLM
from tracegrade.collector.dialects.logfire import LOGFIRE
from tracegrade.collector.dialects.mastra import MASTRA
from tracegrade.collector.dialects.mlflow import MLFLOW
from tracegrade.collector.dialects.openinference import OPENINFERENCE, OPENINFERENCE_LANGCHAIN_JS
from tracegrade.collector.dialects.openlit import OPENLIT_LANGCHAIN, OPENLIT_LANGGRAPH, OPENLIT_OPENAI_AGENTS
from tracegrade.collector.dialects.openllmetry import OPENLLMETRY
from tracegrade.collector.dialects.span import Span, attribute
from tracegrade.collector.dialects.vercel import VERCEL
from tracegrade.collector.json_text import json_or_text

# The more particular a marker, the earlier: most of these conventions also set GenAI attributes.
_CONVENTIONS = (
    *(LANGSMITH, LITELLM, LOGFIRE, MASTRA, MLFLOW, OPENINFERENCE_LANGCHAIN_JS),
    *(OPENLIT_LANGCHAIN, OPENLIT_LANGGRAPH, OPENLIT_OPENAI_AGENTS),
    *(VERCEL, LANGFUSE, ADK, BALLERINA, OPENLLMETRY, OPENINFERENCE, GENAI, HAYSTACK, OLDER_GENAI),
)
_LONGEST_KEY = 256
_NAMESPACES = tuple(prefix for convention in _CONVENTIONS for prefix in convention.namespaces)
_METADATA_PREFIXES = tuple(prefix for convention in _CONVENTIONS for prefix in convention.metadata_prefixes)


def _led_by(leader: Convention) -> Facts:
    order = (leader, GENAI, *(each for each in _CONVENTIONS if each.markers))
    return Facts(
        **{
            fact.name: tuple(dict.fromkeys(source for each in order for source in getattr(each.facts, fact.name)))
            for fact in fields(Facts)
        }
    )


ALL_FACTS = _led_by(GENAI)
_CLAIMS = [(marker, each.kind, facts) for each in _CONVENTIONS for facts in [_led_by(each)] for marker in each.markers]
_CLAIMS_BY_NAME = [(each.span_prefix, each.kind, _led_by(each)) for each in _CONVENTIONS if each.span_prefix]


def classify(span: Span) -> None:
    """Set the span's kind, and the sources from which its facts are read."""
    attributes = span.attributes
    for marker, kind_of, facts in _CLAIMS:
        if marker in attributes and (kind := kind_of(span)) is not None:
            span.kind, span.sources = kind, facts
            return
    for prefix, kind_of, facts in _CLAIMS_BY_NAME:
        if span.raw.name.startswith(prefix) and (kind := kind_of(span)) is not None:
            span.kind, span.sources = kind, facts
            return
    span.sources = ALL_FACTS


def _classifier(convention: Convention) -> Callable[[Span], None]:
    facts = _led_by(convention)

    def classify_own(span: Span) -> None:
        if (kind := convention.kind(span)) is None:
            classify(span)
        else:
            span.kind = kind
        span.sources = facts

    return classify_own


CLASSIFIERS_BY_SCOPE = {scope: _classifier(each) for each in _CONVENTIONS for scope in each.scopes}


def application_name(key: str) -> str:
    """An attribute's name as the application gave it, without the prefix that an instrumentation adds."""
    if key.startswith(_METADATA_PREFIXES):
        return next(key.removeprefix(prefix) for prefix in _METADATA_PREFIXES if key.startswith(prefix))
    return key


@lru_cache(maxsize=4096)
def _own_name(key: str) -> str | None:
    return None if (name := application_name(key)).startswith(_NAMESPACES) else name


def application_attributes(attributes: Any) -> dict[str, Any]:
    found = {}
    for key in attributes:
        if len(key) <= _LONGEST_KEY and (name := _own_name(key)):
            found[name] = attribute(attributes, key)
    # OpenInference's way
    if "metadata" in attributes and isinstance(metadata := json_or_text(attribute(attributes, "metadata")), dict):
        found.update((name, value) for name, value in metadata.items() if not name.startswith(_NAMESPACES))
    return found
