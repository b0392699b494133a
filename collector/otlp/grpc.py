"""OTLP over gRPC. https://opentelemetry.io/docs/specs/otlp/#otlpgrpc"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from tracegrade.collector.ingest import Export, Ingest
from tracegrade.collector.otlp.signals import (
    RETRY_AFTER_SECONDS,
    Admit,
    Forbidden,
    Malformed,
    Refused,
    Signal,
    TooLarge,
    Unauthenticated,
    Unavailable,
)
from tracegrade.collector.refusals import RefusalLog

_SERVICES = {
    Signal.TRACES: "opentelemetry.proto.collector.trace.v1.TraceService",
    Signal.LOGS: "opentelemetry.proto.collector.logs.v1.LogsService",
    Signal.METRICS: "opentelemetry.proto.collector.metrics.v1.MetricsService",
}
_CODES: dict[type[Refused], grpc.StatusCode] = {
    Unauthenticated: grpc.StatusCode.UNAUTHENTICATED,
    Forbidden: grpc.StatusCode.PERMISSION_DENIED,
    Malformed: grpc.StatusCode.INVALID_ARGUMENT,
    TooLarge: grpc.StatusCode.RESOURCE_EXHAUSTED,
    Unavailable: grpc.StatusCode.UNAVAILABLE,
}


def grpc_receiver(ingest: Ingest, refusals: RefusalLog, admit: Admit) -> grpc.aio.Server:
    """A server that is not yet bound to a port. Messages stay bytes until `Ingest` decodes them."""

    def service(signal: Signal) -> grpc.GenericRpcHandler:
        async def store(context: grpc.aio.ServicerContext[bytes, bytes]) -> bytes:
            metadata: Any = context.invocation_metadata()
            only_service = await admit(dict(metadata))
            # Not through the iterator, which keeps its last message in a reference cycle.
            if not isinstance(body := await context.read(), bytes):
                raise Malformed("The call held no message that could be read. It may be over the size limit.")
            with ingest.admission() as hold:
                hold(len(body))
                reply = ingest.submit(Export(signal, body, only_service=only_service))
                return (await asyncio.wrap_future(reply)).SerializeToString()

        async def export(_messages: AsyncIterator[bytes], context: grpc.aio.ServicerContext[bytes, bytes]) -> bytes:
            try:
                return await store(context)
            except Refused as refusal:
                refusal.drop_frames()
                refusals.record(str(refusal))
                with suppress(grpc.aio.InternalError):  # gRPC itself has ended the call of an oversize message
                    await context.abort(_CODES[type(refusal)], str(refusal), _details(refusal))
                return b""

        # The same on the wire as a unary call, whose message would be read before its key was checked.
        handler: Any = grpc.stream_unary_rpc_method_handler(export)
        return grpc.method_handlers_generic_handler(_SERVICES[signal], {"Export": handler})

    return grpc.aio.server(
        handlers=[service(signal) for signal in Signal],
        options=[
            ("grpc.max_receive_message_length", ingest.max_request_bytes),
            ("grpc.so_reuseport", 0),  # a second server on this port must fail, not take half of the spans
        ],
    )


def _details(refusal: Refused) -> tuple[tuple[str, bytes], ...]:
    if not isinstance(refusal, Unavailable):
        return ()
    status = Status(code=grpc.StatusCode.UNAVAILABLE.value[0], message=str(refusal))
    status.details.add().Pack(RetryInfo(retry_delay={"seconds": RETRY_AFTER_SECONDS}))
    return (("grpc-status-details-bin", status.SerializeToString()),)
