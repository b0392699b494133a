"""OTLP/JSON to protobuf. https://opentelemetry.io/docs/specs/otlp/#json-protobuf-encoding

The typed shapes drop unknown fields, and accept 64-bit integers as strings or numbers.
"""

import codecs
from typing import Any, TypedDict

import msgspec

from tracegrade.collector.json_text import mend_split_characters
from tracegrade.collector.otlp.schemas import JsonLogs, JsonTraces
from tracegrade.collector.otlp.signals import Malformed, Signal

_NOT_HEX = b"?"  # an id of the wrong length, so that only its own record is rejected


class _AnyValue(TypedDict, total=False):
    stringValue: str | None
    boolValue: bool | None
    intValue: int | None
    doubleValue: float | None
    bytesValue: bytes | None
    arrayValue: "_Array | None"
    kvlistValue: "_KeyValues | None"


class _KeyValue(TypedDict, total=False):
    key: str | None
    value: _AnyValue | None


class _Array(TypedDict, total=False):
    values: list[_AnyValue] | None


class _KeyValues(TypedDict, total=False):
    values: list[_KeyValue] | None


class _Attributed(TypedDict, total=False):
    attributes: list[_KeyValue] | None
    droppedAttributesCount: int | None


class _EntityRef(TypedDict, total=False):
    schemaUrl: str | None
    type: str | None
    idKeys: list[str] | None
    descriptionKeys: list[str] | None


class _Resource(_Attributed, total=False):
    entityRefs: list[_EntityRef] | None


class _Scope(_Attributed, total=False):
    name: str | None
    version: str | None


class _Identified(_Attributed, total=False):
    traceId: str | None
    spanId: str | None
    flags: int | None


class _Link(_Identified, total=False):
    traceState: str | None


class _Event(_Attributed, total=False):
    timeUnixNano: int | None
    name: str | None


class _Status(TypedDict, total=False):
    message: str | None
    code: int | str | None


class _Span(_Link, total=False):
    parentSpanId: str | None
    name: str | None
    kind: int | str | None
    startTimeUnixNano: int | None
    endTimeUnixNano: int | None
    events: list[_Event] | None
    droppedEventsCount: int | None
    links: list[_Link] | None
    droppedLinksCount: int | None
    status: _Status | None


class _LogRecord(_Identified, total=False):
    timeUnixNano: int | None
    observedTimeUnixNano: int | None
    severityNumber: int | str | None
    severityText: str | None
    body: _AnyValue | None
    eventName: str | None


class _Scoped(TypedDict, total=False):
    scope: _Scope | None
    schemaUrl: str | None


class _ScopeSpans(_Scoped, total=False):
    spans: list[_Span] | None


class _ScopeLogs(_Scoped, total=False):
    logRecords: list[_LogRecord] | None


class _Resourced(TypedDict, total=False):
    resource: _Resource | None
    schemaUrl: str | None


class _ResourceSpans(_Resourced, total=False):
    scopeSpans: list[_ScopeSpans] | None


class _ResourceLogs(_Resourced, total=False):
    scopeLogs: list[_ScopeLogs] | None


class _Document(TypedDict, total=False):
    resourceSpans: list[_ResourceSpans] | None
    resourceLogs: list[_ResourceLogs] | None
    resource_spans: msgspec.Raw
    resource_logs: msgspec.Raw


_DECODER = msgspec.json.Decoder(_Document, strict=False)
_LAYOUTS = {
    Signal.TRACES: (JsonTraces, "resourceSpans", "scopeSpans", "spans"),
    Signal.LOGS: (JsonLogs, "resourceLogs", "scopeLogs", "logRecords"),
}


def json_to_protobuf(signal: Signal, body: bytes) -> bytes:
    message_type, resources, scopes, records = _LAYOUTS[signal]
    try:
        document: Any = _decode(body.removeprefix(codecs.BOM_UTF8) or b"{}")
        if stray := [key for key in document if key != resources]:
            raise Malformed(f"An OTLP/JSON export of {signal.value} holds '{resources}', not '{stray[0]}'.")
        for resource in document.get(resources) or ():
            for scope in resource.get(scopes) or ():
                for record in scope.get(records) or ():
                    for identified in (record, *(record.get("links") or ())):
                        _decode_ids(identified)
        return bytes(message_type(**document).SerializeToString())
    except RecursionError:
        raise Malformed("The body nests its values too deeply.") from None
    except (ValueError, OverflowError) as error:
        raise Malformed(f"The body is not valid OTLP/JSON: {str(error)[:300]}") from None


def _decode(body: bytes) -> _Document:
    try:
        return _DECODER.decode(body)
    except msgspec.DecodeError:  # mending costs more than decoding, and is rarely needed
        return _DECODER.decode(mend_split_characters(body))


def _decode_ids(record: dict[str, Any]) -> None:
    for key in ("traceId", "spanId", "parentSpanId"):
        try:
            record[key] = bytes.fromhex(record.get(key) or "")
        except ValueError:
            record[key] = _NOT_HEX
        if not record[key]:
            del record[key]
