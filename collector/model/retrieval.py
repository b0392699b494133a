"""One search for documents."""

from dataclasses import dataclass
from typing import Any

from tracegrade.collector.dialects.convention import first_of
from tracegrade.collector.dialects.span import Span
from tracegrade.collector.json_text import json_or_text
from tracegrade.collector.model.span_facts import to_count, to_name, to_number, to_text


@dataclass(slots=True)
class Document:
    id: str | None
    content: str | None
    score: float | None
    metadata: Any


class Retrieval:
    def __init__(self, span: Span) -> None:
        self.span = span
        self.agent: str | None = None

    @property
    def query(self) -> str | None:
        return to_text(self.span.first(self.span.sources.query))

    @property
    def documents(self) -> list[Document] | None:
        found = self.span.first(self.span.sources.documents)
        return [_document(item) for item in found] if isinstance(found, list) else None

    @property
    def data_source(self) -> str | None:
        return to_name(self.span.first(self.span.sources.data_source))

    @property
    def top_k(self) -> int | None:
        return to_count(self.span.first(self.span.sources.top_k))


def _document(item: Any) -> Document:
    if not isinstance(item, dict):
        return Document(None, to_text(item), None, None)
    inner = first_of(item, "chunk", "kwargs")
    fields = {**item, **inner} if isinstance(inner, dict) else item
    return Document(
        id=to_text(fields.get("id")),
        content=to_text(first_of(fields, "content", "page_content", "text", "document")),
        score=to_number(first_of(fields, "score", "similarityScore")),
        metadata=json_or_text(fields.get("metadata")),
    )
