"""Split an export into chunks. A chunk is one trace's records from one request, as compressed OTLP protobuf."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import zstandard
from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tracegrade.collector.masking import Masker, masked
from tracegrade.collector.model import is_content_record
from tracegrade.collector.otlp.enclosing import enclose
from tracegrade.collector.otlp.schemas import Envelope
from tracegrade.collector.otlp.signals import Forbidden, Malformed, Signal, TooLarge

MAX_RECORDS = 500_000
# However short they are, reading makes objects of them. So a trace's size counts at least this for each.
_RECORD_BYTES = 2048
_EVENT_BYTES = 256  # or link

_NO_TRACE = bytes(16)
_NO_SPAN = bytes(8)
_BAD_TRACE_ID = "the trace id is not 16 bytes (32 hex digits in JSON), or is all zeros"
_BAD_SPAN_ID = "the span id is not 8 bytes (16 hex digits in JSON), or is all zeros"
_BAD_PARENT_ID = "the parent span id is neither empty nor 8 bytes (16 hex digits in JSON)"


@dataclass(slots=True)
class Chunk:
    trace_id: bytes
    records: int
    size: int  # what it counts for against its trace's limit
    payload: bytes


@dataclass(slots=True)
class SplitExport:
    chunks: list[Chunk] = field(default_factory=list)
    rejected: Counter[str] = field(default_factory=Counter)  # records, by the reason


def split_export(
    signal: Signal,
    body: bytes,
    max_bytes: int,
    only_service: str | None = None,
    weigh: Callable[[bytes], int] = len,
    mask: Masker = masked,
) -> SplitExport:
    """Check ids, mask credentials and group by trace. `max_bytes` bounds the chunks before compression."""
    is_traces = signal is Signal.TRACES
    try:
        # The envelope hands out each record's own bytes. The full parse proves that what is stored can be read.
        envelope = Envelope.FromString(body)
        _check_counts(envelope)
        export = (TracesData if is_traces else LogsData).FromString(body)
    except DecodeError as error:
        raise Malformed(f"The body is not an OTLP export of {signal.value}: {error}") from None
    split = SplitExport()
    pieces: dict[bytes, list[bytes]] = {}
    counts: dict[bytes, int] = defaultdict(int)
    weights: dict[bytes, int] = defaultdict(int)
    events: dict[bytes, int] = defaultdict(int)
    other_service = f"the key is only for the service.name {only_service!r}"
    for raw_resource, is_allowed, scope, raw_scope, records in _scopes(export, envelope, only_service, mask):
        raw_scope.scope = mask(scope, raw_scope.scope)
        groups: dict[bytes, list[bytes]] = defaultdict(list)
        for record, raw in zip(records, raw_scope.spans, strict=True):
            if not (is_traces or _is_kept(record)):
                continue
            trace_id = record.trace_id
            if fault := _id_fault(trace_id, record, is_traces) if is_allowed else other_service:
                split.rejected[fault] += 1
            else:
                groups[trace_id].append(mask(record, raw))
                if is_traces and (count := len(record.events) + len(record.links)):
                    events[trace_id] += count
        for trace_id, group in groups.items():
            encoded = enclose(raw_resource, raw_scope, group)
            if (max_bytes := max_bytes - (weight := weigh(encoded))) < 0:
                raise TooLarge("The resource, stored with each trace, makes this request too large. Send fewer traces.")
            # Protobuf messages laid end to end are one message.
            pieces.setdefault(trace_id, []).append(encoded)
            counts[trace_id] += len(group)
            weights[trace_id] += weight
    if not pieces and other_service in split.rejected:
        raise Forbidden(f"Nothing was stored, because {other_service}.")
    compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
    for trace_id, parts in pieces.items():
        size = max(weights[trace_id], counts[trace_id] * _RECORD_BYTES + events[trace_id] * _EVENT_BYTES)
        split.chunks.append(Chunk(trace_id, counts[trace_id], size, compress(b"".join(parts))))
    return split


def _check_counts(envelope: Any) -> None:
    """A record can be two bytes long, and takes hundreds once it is parsed."""
    room = MAX_RECORDS - len(envelope.resource_spans)
    for resource in envelope.resource_spans if room >= 0 else ():
        room -= len(resource.scope_spans)
        room -= sum(len(scope.spans) for scope in resource.scope_spans) if room >= 0 else 0
    if room < 0:
        raise TooLarge(f"The request holds over {MAX_RECORDS:,} records, scopes and resources. Export smaller batches.")


def _scopes(
    export: TracesData | LogsData, envelope: Any, only_service: str | None, mask: Masker
) -> Iterator[tuple[Any, bool, Any, Any, Any]]:
    """For each scope: its raw resource, whether that is allowed, itself parsed and raw, and its parsed records."""
    traces = isinstance(export, TracesData)
    resources: Any = export.resource_spans if isinstance(export, TracesData) else export.resource_logs
    for resource, raw_resource in zip(resources, envelope.resource_spans, strict=True):
        is_allowed = only_service is None or _service_names(resource.resource) == {only_service}
        raw_resource.resource = mask(resource.resource, raw_resource.resource)
        scopes = resource.scope_spans if traces else resource.scope_logs
        for scope, raw_scope in zip(scopes, raw_resource.scope_spans, strict=True):
            yield raw_resource, is_allowed, scope.scope, raw_scope, scope.spans if traces else scope.log_records


def _service_names(resource: Any) -> set[str]:
    """An attribute can be given twice, and a reader may take either."""
    return {pair.value.string_value for pair in resource.attributes if pair.key == "service.name"}


def _is_kept(record: LogRecord) -> bool:
    named = (pair.value.string_value for pair in record.attributes if pair.key == "event.name")
    return is_content_record(record.event_name or next(named, ""))


def _id_fault(trace_id: bytes, record: Any, is_span: bool) -> str | None:
    if len(trace_id) != 16 or trace_id == _NO_TRACE:
        return _BAD_TRACE_ID
    if len(span_id := record.span_id) != 8 or span_id == _NO_SPAN:
        return _BAD_SPAN_ID
    if is_span and len(record.parent_span_id) not in (0, 8):
        return _BAD_PARENT_ID
    return None
