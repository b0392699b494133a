"""The traces that a workload is copied from."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import REPOSITORY
from benchmarks.workloads.otlp import Export, by_trace, spans_of, strings_of
from tests.support.spans import key_values
from tracegrade.collector.model import Trace, as_text

# Named, so that a new recording does not change the workload.
PRODUCERS = (
    "crewai-openinference",
    "google-adk",
    "google-adk-legacy",
    "langfuse-sdk",
    "langgraph-openinference",
    "langgraph-openllmetry",
    "openai-agents-openinference",
    "openai-sdk-otel",
    "openai-sdk-otel-logs",
    "pydantic-ai",
    "strands",
    "vercel-ai",
    "vercel-ai-v6",
)
LARGE_SPAN_BYTES = 8700
_USER = "zzzuz"  # each copy has as many hex digits in its place
_PHRASE = re.compile(r"[A-Za-z]+(?:[,.]? [A-Za-z0-9-]+){3,}")  # which is spelled the same inside JSON


@dataclass(frozen=True)
class Source:
    export: Export
    texts: tuple[str, ...] = ()  # the questions and answers in it
    sessions: tuple[str, ...] = ()  # and other names that each copy has its own of


def small() -> list[Source]:
    folders = (REPOSITORY / "tests" / "recordings" / producer for producer in PRODUCERS)
    return [_recording(path) for folder in folders for path in sorted(folder.glob("*.expected.json"))]


def large() -> list[Source]:
    """The recordings, with each question and answer grown by as much as makes the mean span large."""
    sources = small()
    spans = sum(1 for source in sources for _ in spans_of(source.export))
    missing = LARGE_SPAN_BYTES * spans - sum(source.export.ByteSize() for source in sources)
    mentions = sum(
        value.string_value.count(text) for s in sources for value in strings_of(s.export) for text in s.texts
    )
    return [_grown(source, missing // mentions) for source in sources]


def from_file(path: Path) -> list[Source]:
    """What was asked, what models replied and what tools returned will vary. System prompts stay, as they do."""
    return [_as_read(export) for export in by_trace(Export.FromString(path.read_bytes()))]


def labelled(sources: Sequence[Source], version: str) -> list[Source]:
    """With something for every filter to find: a version, a tenant, a user, and for a few a rare environment."""
    found = []
    for number, source in enumerate(sources):
        export = Export.FromString(source.export.SerializeToString())
        environment = "production" if number % 50 else "staging"
        labels = {"service.version": version, "deployment.environment.name": environment, "tenant": f"t{number % 7}"}
        for sent in export.resource_spans:
            sent.resource.attributes.extend(key_values(labels))
        next(spans_of(export)).attributes.extend(key_values({"user.id": _USER}))
        found.append(Source(export, source.texts, (*source.sessions, _USER)))
    return found


def _as_read(export: Export) -> Source:
    trace = Trace([export.SerializeToString()])
    said = [trace.input, trace.output, *(call.output for call in trace.llm_calls)]
    said += (as_text(call.result) for call in trace.tool_calls)
    phrases = {phrase for text in said if text for phrase in _PHRASE.findall(text)}
    return Source(export, tuple(sorted(phrases)), (trace.session_id,) if len(trace.session_id or "") >= 8 else ())


def _recording(expected: Path) -> Source:
    traces = json.loads(expected.read_bytes())["traces"]
    body = expected.with_name(expected.name.replace(".expected.json", ".pb")).read_bytes()

    def values(*fields: str) -> tuple[str, ...]:
        return tuple(sorted({trace[field] for trace in traces for field in fields if trace.get(field)}))

    return Source(Export.FromString(body), values("input", "output"), values("session_id"))


def _grown(source: Source, extra: int) -> Source:
    padded = {text: text + "~" * extra for text in source.texts}  # room that each copy fills with prose
    for value in strings_of(source.export):
        for text, longer in padded.items():
            value.string_value = value.string_value.replace(text, longer)
    return Source(source.export, tuple(padded.values()), source.sessions)
