"""The load generator. It shares the processor with the product, so it only writes bytes that are already encoded."""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from http.client import HTTPConnection
from threading import Event

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from benchmarks.waiting import LOOPBACK, PATIENCE_SECONDS, Failure

PROTOBUF = "application/x-protobuf"
JSON = "application/json"

Sender = AbstractContextManager[Callable[[bytes], None]]


@contextmanager
def http_sender(port: int, content_type: str, headers: dict[str, str]) -> Iterator[Callable[[bytes], None]]:
    # http.client, since httpx takes several times its CPU for a request.
    with closing(HTTPConnection(LOOPBACK, port, timeout=PATIENCE_SECONDS)) as connection:

        def send(body: bytes) -> None:
            connection.request("POST", "/v1/traces", body, {"content-type": content_type, **headers})
            response = connection.getresponse()
            reply = response.read()
            if response.status != 200:
                raise Failure(f"An export was answered with {response.status}: {reply[:300]!r}")
            if content_type == PROTOBUF:
                _check(reply)
            elif int(json.loads(reply).get("partialSuccess", {}).get("rejectedSpans", 0)):
                raise Failure(f"Spans were rejected: {reply[:300]!r}")

        yield send


@contextmanager
def grpc_sender(port: int) -> Iterator[Callable[[bytes], None]]:
    # Without a pool of its own, every channel would share one connection.
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(f"{LOOPBACK}:{port}", options) as channel:
        export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        yield lambda body: _check(export(body, timeout=PATIENCE_SECONDS))


def send_all(bodies: Sequence[bytes], connect: Callable[[], Sender], senders: int) -> None:
    """Each sender has a connection and one request in flight. Nothing is retried: one failure stops them all."""
    waiting, stop = iter(bodies), Event()

    def work() -> None:
        try:
            with connect() as send:
                while not stop.is_set() and (body := next(waiting, None)):
                    send(body)
        finally:
            stop.set()

    with ThreadPoolExecutor(senders) as pool:
        try:
            for sender in [pool.submit(work) for _ in range(senders)]:
                sender.result()
        finally:
            stop.set()


def _check(reply: bytes) -> None:
    partial = ExportTraceServiceResponse.FromString(reply).partial_success
    if partial.rejected_spans:
        raise Failure(f"{partial.rejected_spans} spans were rejected: {partial.error_message}")
