"""The traces that a workload is copied from."""

import json
from dataclasses import dataclass
from pathlib import Path

from benchmarks import REPOSITORY
from benchmarks.workloads.otlp import Export, by_trace, spans_of, strings_of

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


@dataclass(frozen=True)
class Source:
    export: Export
    texts: tuple[str, ...] = ()  # the questions and answers in it
    sessions: tuple[str, ...] = ()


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
    """Nothing says which of its strings are questions and answers, so only ids and times will vary."""
    return [Source(trace) for trace in by_trace(Export.FromString(path.read_bytes()))]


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
