"""Turn a file of OTLP data into export requests that are small enough to send."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tracegrade.collector.otlp.enclosing import enclose
from tracegrade.collector.otlp.json_encoding import json_to_protobuf
from tracegrade.collector.otlp.schemas import Envelope
from tracegrade.collector.otlp.signals import MEBIBYTE, Malformed, Signal

_REQUEST_BYTES = 4 * MEBIBYTE
_GZIP = b"\x1f\x8b"
# Protobuf can start with the bytes of a newline and a brace too, but they are then followed by a field tag.
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*("|\})|\s*\[\s*\]|\s*$')
_SIGNAL_KEY = re.compile(r'"resource_?(spans|logs|metrics)"', re.IGNORECASE)
_SIGNALS = {"spans": Signal.TRACES, "logs": Signal.LOGS, "metrics": Signal.METRICS}


class Request(NamedTuple):
    signal: Signal
    body: bytes  # protobuf
    records: int


def read_requests(file: io.BufferedReader) -> Iterator[Request]:
    """Reads protobuf, JSON, and the Collector's JSON Lines or length-prefixed protobuf, plain or gzipped."""
    waiting: dict[Signal, list[Request]] = {Signal.TRACES: [], Signal.LOGS: []}
    sizes = dict.fromkeys(waiting, 0)
    try:
        for signal, export in _exports(file):
            for piece in _pieces(signal, export):
                if sizes[signal] + len(piece.body) > _REQUEST_BYTES and waiting[signal]:
                    yield _joined(waiting[signal])
                    waiting[signal], sizes[signal] = [], 0
                waiting[signal].append(piece)
                sizes[signal] += len(piece.body)
    except Malformed:
        yield from (_joined(pieces) for pieces in waiting.values() if pieces)  # what came before the fault is good
        raise
    yield from (_joined(pieces) for pieces in waiting.values() if pieces)


def _joined(pieces: list[Request]) -> Request:
    return Request(pieces[0].signal, b"".join(p.body for p in pieces), sum(p.records for p in pieces))


def _exports(file: io.BufferedReader) -> Iterator[tuple[Signal, bytes]]:
    try:
        stream: Any = io.BufferedReader(gzip.GzipFile(fileobj=file)) if file.peek(2).startswith(_GZIP) else file
        head = stream.peek(4096)
        encoding = json.detect_encoding(head)
        if _JSON_START.match(head.decode(encoding, errors="replace")):
            yield from _json_exports(io.TextIOWrapper(stream, encoding))
        elif head[0] <= 3:  # no protobuf message starts with field 0, but a 4-byte length does
            while length := stream.read(4):
                yield _protobuf_export(stream.read(int.from_bytes(length)))
        else:
            yield _protobuf_export(stream.read())
    except (EOFError, gzip.BadGzipFile, zlib.error, UnicodeDecodeError) as error:
        raise Malformed(f"It cannot be read: {error}") from None


def _json_exports(lines: IO[str]) -> Iterator[tuple[Signal, bytes]]:
    """A bad line is reported once the others have been given."""
    bad_lines: list[tuple[int, str]] = []
    is_first = True
    for number, line in enumerate(lines, 1):
        if not (text := line.strip()):
            continue
        if is_first and (text.startswith("[") or text.endswith(("{", "[", ","))):  # one document, over many lines
            text += lines.read()
        is_first = False
        try:
            yield from _documents(text)
        except (Malformed, ValueError, RecursionError) as error:
            bad_lines.append((number, str(error).rstrip(".") + "."))
    if bad_lines:
        others = f" {len(bad_lines) - 1} more bad lines were skipped too." if len(bad_lines) > 1 else ""
        raise Malformed(f"Line {bad_lines[0][0]} was skipped. {bad_lines[0][1]}{others}")


def _documents(text: str) -> Iterator[tuple[Signal, bytes]]:
    for document in map(json.dumps, json.loads(text)) if text.startswith("[") else [text]:
        if (key := _SIGNAL_KEY.search(document)) is None:
            raise Malformed("This JSON has no 'resourceSpans' or 'resourceLogs', so it is not OTLP.")
        if (signal := _SIGNALS[key[1].lower()]) is not Signal.METRICS:
            yield signal, json_to_protobuf(signal, document.encode())


def _protobuf_export(data: bytes) -> tuple[Signal, bytes]:
    """Nothing in the encoding says which signal it is. Only a span has a trace id as its first field."""
    try:
        if any(s.trace_id for r in TracesData.FromString(data).resource_spans for c in r.scope_spans for s in c.spans):
            return Signal.TRACES, data
    except DecodeError:
        pass
    try:
        if LogsData.FromString(data).resource_logs:
            return Signal.LOGS, data
    except DecodeError:
        pass
    raise Malformed("It is not OTLP traces or logs, as protobuf, JSON or JSON Lines. It may have been cut short.")


def _pieces(signal: Signal, export: bytes) -> Iterator[Request]:
    for resource in Envelope.FromString(export).resource_spans:
        for scope in resource.scope_spans:
            groups: list[list[bytes]] = [[]]
            size = 0
            for record in scope.spans:
                if groups[-1] and size + len(record) > _REQUEST_BYTES:
                    groups.append([])
                    size = 0
                groups[-1].append(record)
                size += len(record)
            for group in filter(None, groups):
                yield Request(signal, enclose(resource, scope, group), len(group))
