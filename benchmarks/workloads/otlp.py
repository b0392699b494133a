"""Walk, regroup and re-encode export requests."""

import base64
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator

import msgspec
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest as Export
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span


def spans_of(export: Export) -> Iterator[Span]:
    return (span for resource in export.resource_spans for scope in resource.scope_spans for span in scope.spans)


def strings_of(export: Export) -> Iterator[AnyValue]:
    """Every string value in the attributes of the spans and their events."""
    for span in spans_of(export):
        for holder in (span, *span.events):
            for attribute in holder.attributes:
                yield from _strings_in(attribute.value)


def _strings_in(value: AnyValue) -> Iterator[AnyValue]:
    if value.HasField("string_value"):
        yield value
    for inner in (*value.array_value.values, *(pair.value for pair in value.kvlist_value.values)):
        yield from _strings_in(inner)


def split(export: Export, key: Callable[[Span], Hashable]) -> list[Export]:
    """One export for each key, in which every span keeps its resource and scope."""
    parts: dict[Hashable, Export] = defaultdict(Export)
    for resource in export.resource_spans:
        for scope in resource.scope_spans:
            homes: dict[Hashable, ScopeSpans] = {}
            for span in scope.spans:
                if (part := key(span)) not in homes:
                    added = parts[part].resource_spans.add(resource=resource.resource, schema_url=resource.schema_url)
                    homes[part] = added.scope_spans.add(scope=scope.scope, schema_url=scope.schema_url)
                homes[part].spans.append(span)
    return list(parts.values())


def by_trace(export: Export) -> list[Export]:
    return split(export, lambda span: span.trace_id)


def as_json(body: bytes) -> bytes:
    """OTLP/JSON is protobuf's JSON with hex ids. https://opentelemetry.io/docs/specs/otlp/#json-protobuf-encoding"""
    document = MessageToDict(Export.FromString(body), use_integers_for_enums=True)
    for resource in document["resourceSpans"]:
        for scope in resource.get("scopeSpans", ()):
            for span in scope.get("spans", ()):
                for holder in (span, *span.get("links", ())):
                    for name in holder.keys() & {"traceId", "spanId", "parentSpanId"}:
                        holder[name] = base64.b64decode(holder[name]).hex()
    return msgspec.json.encode(document)
