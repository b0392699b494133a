"""Steady traffic over HTTP and gRPC. Like an exporter, it sends a request again until it is acknowledged."""

import heapq
import itertools
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from random import Random
from threading import Event
from typing import NamedTuple, Self

import grpc

from benchmarks.faults.nodes import Node
from benchmarks.faults.traffic import Turn, turns
from benchmarks.senders import PROTOBUF, grpc_sender
from benchmarks.waiting import LOOPBACK, Failure
from tests.support.spans import export

STORED, REFUSED, UNANSWERED = "stored", "refused", "unanswered"
_TRACES_A_BEAT = 2
_RESEND_SECONDS = 0.3
_SHARE_SENT_TWICE = 0.05  # as when the reply was lost


class Attempt(NamedTuple):
    transport: str
    outcome: str
    started: float
    ended: float


def over_http(node: Node, body: bytes) -> str:
    try:
        with closing(HTTPConnection(LOOPBACK, node.port, timeout=60)) as connection:
            connection.request("POST", "/v1/traces", body, {"content-type": PROTOBUF})
            response = connection.getresponse()
            reply = response.read()
    except (OSError, HTTPException):
        return UNANSWERED
    if response.status == 503 and response.getheader("retry-after"):
        return REFUSED
    if response.status != 200 or reply:  # an exporter would drop these spans
        raise Failure(f"An export was answered with {response.status}: {reply[:300]!r}")
    return STORED


def over_grpc(node: Node, body: bytes) -> str:
    try:
        with grpc_sender(node.grpc_port) as send:
            send(body)
    except grpc.RpcError as error:
        if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
            raise Failure(f"An export was answered with {error.code()}: {error.details()}") from None
        return REFUSED if "grpc-status-details-bin" in dict(error.trailing_metadata() or ()) else UNANSWERED
    return STORED


_TRANSPORTS = {"http": over_http, "grpc": over_grpc}


class Exporters:
    def __init__(self, collectors: Sequence[Node], seed: int, traces_a_second: float) -> None:
        self.turns: list[Turn] = []
        self.attempts: list[Attempt] = []
        self._collectors = collectors
        self._random = Random(seed)
        self._beat_seconds = _TRACES_A_BEAT / traces_a_second
        self._no_more, self._abandoned = Event(), Event()
        self._senders = ThreadPoolExecutor(9, "exporter")
        self._deliveries: list[Future[None]] = []

    def __enter__(self) -> Self:
        self._producing = self._senders.submit(self._produce)
        return self

    def __exit__(self, *_: object) -> None:
        self._no_more.set()
        self._abandoned.set()
        self._senders.shutdown(cancel_futures=True)

    def finish(self, seconds: float) -> None:
        """Start no more traces, and return once every span of the others is acknowledged."""
        self._no_more.set()
        self._producing.result()
        for delivery in self._deliveries:
            try:
                delivery.result(seconds)
            except TimeoutError:
                raise Failure(f"An export was still not taken after {seconds} s.") from None

    def each_transport_saw(self, outcome: str, since: float) -> bool:
        seen = {each.transport for each in list(self.attempts) if each.outcome == outcome and each.ended >= since}
        return seen == _TRANSPORTS.keys()

    def _produce(self) -> None:
        """Time is counted in beats, so that a seed gives the same requests on any machine."""
        source, order, waiting = turns(self._random), itertools.count(), []
        for beat in itertools.count():
            now = beat * self._beat_seconds
            for turn in itertools.islice(source, 0 if self._no_more.is_set() else _TRACES_A_BEAT):
                self.turns.append(turn)
                for delay, spans in turn.parts:
                    heapq.heappush(waiting, (now + delay, next(order), export(spans, turn.service)))
            body = b""
            while waiting and waiting[0][0] <= now:
                body += heapq.heappop(waiting)[2]
            for _ in range(bool(body) * (1 + (self._random.random() < _SHARE_SENT_TWICE))):
                transport = self._random.choice(list(_TRANSPORTS))
                self._deliveries.append(self._senders.submit(self._deliver, transport, body, beat))
            if (self._no_more.is_set() and not waiting) or self._abandoned.wait(self._beat_seconds):
                return

    def _deliver(self, transport: str, body: bytes, first: int) -> None:
        for number in itertools.count(first):
            started = time.monotonic()
            outcome = _TRANSPORTS[transport](self._collectors[number % len(self._collectors)], body)
            self.attempts.append(Attempt(transport, outcome, started, time.monotonic()))
            if outcome == STORED or self._abandoned.wait(_RESEND_SECONDS):
                return
