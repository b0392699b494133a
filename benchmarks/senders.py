"""The load generator. It shares the processor with the product, so it only writes bytes that are already encoded."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from threading import Event

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from benchmarks.products.product import Product
from benchmarks.waiting import LOOPBACK, PATIENCE_SECONDS, Failure, wait_until

SENDERS = 4
SINGLE_TRACE_SENDERS = 50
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


def send_all(bodies: Sequence[bytes], connect: Callable[[], Sender], senders: int, rate: float | None = None) -> None:
    """Each sender has a connection and one request in flight. Nothing is retried: one failure stops them all."""
    waiting, stop, started = enumerate(bodies), Event(), time.monotonic()

    def work() -> None:
        try:
            with connect() as send:
                while not stop.is_set() and (numbered := next(waiting, None)):
                    if rate:
                        stop.wait(started + numbered[0] / rate - time.monotonic())
                    send(numbered[1])
        finally:
            stop.set()

    with ThreadPoolExecutor(senders) as pool:
        try:
            for sender in [pool.submit(work) for _ in range(senders)]:
                sender.result()
        finally:
            stop.set()


def ingest(product: Product, transport: str, bodies: list[bytes], spans: int) -> float:
    """Seconds from the first request until every span is listed."""
    if transport == "grpc":
        connect = partial(grpc_sender, product.grpc_port)
    else:
        connect = partial(http_sender, product.port, JSON if transport == "json" else PROTOBUF, product.export_headers)
    before, started = product.listed_spans(), time.perf_counter()
    send_all(bodies, connect, SINGLE_TRACE_SENDERS if transport == "single" else SENDERS)
    wait_until(lambda: product.listed_spans() >= before + spans, f"{spans} spans to be listed", 0.05)
    seconds = time.perf_counter() - started
    if (listed := product.listed_spans() - before) != spans:
        raise Failure(f"{listed} spans are listed, of {spans} sent.")
    return seconds


def _check(reply: bytes) -> None:
    outcome = ExportTraceServiceResponse.FromString(reply).partial_success
    if outcome.rejected_spans:
        raise Failure(f"{outcome.rejected_spans} spans were rejected: {outcome.error_message}")
