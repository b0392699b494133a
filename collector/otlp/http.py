"""OTLP over HTTP. https://opentelemetry.io/docs/specs/otlp/#otlphttp"""

import asyncio
import re
from collections.abc import Callable

from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc.code_pb2 import (
    INVALID_ARGUMENT,
    NOT_FOUND,
    PERMISSION_DENIED,
    RESOURCE_EXHAUSTED,
    UNAUTHENTICATED,
    UNAVAILABLE,
    UNIMPLEMENTED,
)
from google.rpc.error_details_pb2 import BadRequest
from google.rpc.status_pb2 import Status
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from tracegrade.collector.ingest import Export, Ingest
from tracegrade.collector.otlp.compression import too_large
from tracegrade.collector.otlp.signals import (
    ORIGIN_HEADER,
    RETRY_AFTER_SECONDS,
    Admit,
    Forbidden,
    Malformed,
    Refused,
    Signal,
    TooLarge,
    Unauthenticated,
    Unavailable,
    UnsupportedFormat,
)
from tracegrade.collector.refusals import RefusalLog

_JSON = "application/json"
_PROTOBUF = "application/x-protobuf"
_SIGNAL_PATH = re.compile(r"(.*)/v1/(traces|logs|metrics)/?")
# Where the Langfuse SDK and WSO2's exporters post, given only a host.
_PREFIXES = ("", "/api/public/otel", "/otel")
_STALL_SECONDS = 30


class _WrongPath(Refused):
    pass


class _WrongMethod(Refused):
    pass


_STATUSES = {
    Malformed: (400, INVALID_ARGUMENT),
    Unauthenticated: (401, UNAUTHENTICATED),
    Forbidden: (403, PERMISSION_DENIED),
    _WrongPath: (404, NOT_FOUND),
    _WrongMethod: (405, UNIMPLEMENTED),
    TooLarge: (413, RESOURCE_EXHAUSTED),
    UnsupportedFormat: (415, INVALID_ARGUMENT),
    Unavailable: (503, UNAVAILABLE),
}
REFUSAL_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    405: {"Allow": "POST"},
    503: {"Retry-After": str(RETRY_AFTER_SECONDS)},
}


def http_status(refusal: Refused) -> int:
    return _STATUSES[type(refusal)][0]


class OtlpReceiver:
    """ASGI middleware that answers exports itself, ahead of the REST framework, and passes the rest on."""

    def __init__(self, app: ASGIApp, ingest: Ingest, refusals: RefusalLog, admit: Admit) -> None:
        self._admit = admit
        self._app = app
        self._ingest = ingest
        self._refusals = refusals

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not _is_export(scope["method"], scope["path"]):
            await self._app(scope, receive, send)
            return
        request = Request(scope, receive)
        content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            response = _reply(await self._export(request, content_type), content_type, 200)
        except Refused as refusal:
            refusal.drop_frames()
            self._refusals.record(str(refusal))
            response = _refusal(refusal, content_type)
        except (ClientDisconnect, TimeoutError):
            response = _refusal(Unavailable("The body stopped arriving."), content_type)
        await response(scope, receive, send)

    async def _export(self, request: Request, content_type: str) -> Message:
        service = await self._admit(request.headers)
        signal = _signal(request.scope["path"])
        if request.method != "POST":
            raise _WrongMethod("OTLP exports are sent with POST. Stored traces are at /api/v1/traces.")
        if content_type not in (_JSON, _PROTOBUF, "application/protobuf"):
            raise UnsupportedFormat(f"Content-Type {content_type[:60]!r} is not OTLP. Use {_PROTOBUF} or {_JSON}.")
        with self._ingest.admission() as hold:
            export = Export(
                signal,
                await self._body(request, hold),
                is_json=content_type == _JSON,
                encoding=request.headers.get("content-encoding", "").strip().lower(),
                origin="import" if request.headers.get(ORIGIN_HEADER) == "import" else "live",
                only_service=service,
            )
            return await asyncio.wrap_future(self._ingest.submit(export))

    async def _body(self, request: Request, hold: Callable[[int], None]) -> bytes:
        limit = self._ingest.max_request_bytes
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large(limit)
        parts = []
        size = 0
        async with asyncio.timeout(_STALL_SECONDS) as stall:
            async for part in request.stream():
                if (size := size + len(part)) > limit:
                    raise too_large(limit)
                hold(len(part))
                parts.append(part)
                stall.reschedule(asyncio.get_running_loop().time() + _STALL_SECONDS)
        return b"".join(parts)


def _is_export(method: str, path: str) -> bool:
    if path.startswith("/api/v1/"):
        return method == "POST" and _SIGNAL_PATH.fullmatch(path) is not None
    return _SIGNAL_PATH.fullmatch(path) is not None or (method == "POST" and path == "/")


def _signal(path: str) -> Signal:
    match = _SIGNAL_PATH.fullmatch(path)
    if match and match[1] in _PREFIXES:
        return Signal(match[2])
    right = f"/v1/{match[2]}" if match else "/v1/traces"
    if match and _SIGNAL_PATH.fullmatch(match[1]):
        mend = f"The exporter adds {right} itself, so the path is doubled: end its endpoint at the port."
    else:
        mend = f"Set the exporter's endpoint so that it posts to {right}."
    raise _WrongPath(f"An export was posted to {path[:100]!r} and not stored. {mend}")


def _refusal(refusal: Refused, content_type: str) -> Response:
    status = Status(code=_STATUSES[type(refusal)][1], message=str(refusal))
    if isinstance(refusal, Malformed):
        status.details.add().Pack(BadRequest(field_violations=[{"field": "body", "description": str(refusal)}]))
    return _reply(status, content_type, http_status(refusal))


def _reply(message: Message, content_type: str, status: int) -> Response:
    # A caller that sent no protobuf is more likely a person with curl than an exporter.
    if content_type.endswith("protobuf"):
        return Response(message.SerializeToString(), status, REFUSAL_HEADERS.get(status), _PROTOBUF)
    return Response(json_format.MessageToJson(message, indent=None), status, REFUSAL_HEADERS.get(status), _JSON)
