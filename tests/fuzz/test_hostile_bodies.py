"""Bodies that are built to exhaust the server, sent to a real one whose address space is capped.

The short run scales the limits and the bodies down together. The long run keeps the defaults.
"""

import gzip
import json
import resource
import sys
import zlib
from contextlib import contextmanager
from functools import cache

import grpc
import psutil
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tests.fuzz.effort import IS_LONG
from tests.support.otlp_json import JSON
from tests.support.server import PROTOBUF, Server, eventually
from tests.support.spans import a_run
from tracegrade.collector.otlp.signals import MEBIBYTE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can cap another process's memory.")

LIMIT = (64 if IS_LONG else 8) * MEBIBYTE
HEADROOM = 256 * MEBIBYTE + 12 * LIMIT  # of address space, over what each process has when idle
FULL = LIMIT - 1000
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
CODES = {200: grpc.StatusCode.OK, 400: grpc.StatusCode.INVALID_ARGUMENT, 413: grpc.StatusCode.RESOURCE_EXHAUSTED}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    # glibc would reserve 64 MiB of addresses for each thread, and never use them.
    variables = {"TRACEGRADE_MAX_REQUEST_MIB": str(LIMIT // MEBIBYTE), "MALLOC_ARENA_MAX": "1"}
    with Server(tmp_path_factory.mktemp("capped"), **variables) as server:
        server.create("/monitors", name="health", interval_seconds=1, evaluators=["step_success_rate"])
        check_it_scores(server)
        receiver = psutil.Process(server.process.pid)
        server.processes = [receiver, *receiver.children()]
        for process in server.processes:
            process.rlimit(resource.RLIMIT_AS, (process.memory_info().vms + HEADROOM,) * 2)
        yield server
        check_it_scores(server)
        assert all(process.is_running() for process in server.processes)
        assert "Traceback" not in server.log


def check_it_scores(server):
    server.send((trace := a_run()).export())
    assert server.scores(trace.id)["score"] == 1


@contextmanager
def measured(server, what):
    """Prints the cost, for the manual. A clock would make the test depend on the machine, so none is asserted."""
    receiver = server.processes[0]
    with open(f"/proc/{receiver.pid}/clear_refs", "w") as peak:
        peak.write("5")
    before = sum(receiver.cpu_times()[:2])
    yield
    with open(f"/proc/{receiver.pid}/status") as status:
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    print(f"{what}: {sum(receiver.cpu_times()[:2]) - before:.2f} s of CPU, {peak // 1024} MiB at the peak")
    assert server.http.get("/readyz").status_code == 200


def field(number, content):
    length, prefix = len(content), bytearray([number << 3 | 2])
    while length > 127:
        prefix.append(length & 127 | 128)
        length >>= 7
    return bytes([*prefix, length]) + content


def span(content=b"", trace=1, number=1):
    return field(2, field(1, trace.to_bytes(16)) + field(2, number.to_bytes(8)) + content)


def export(spans):
    return field(1, field(2, spans))


def attribute(value):
    return field(9, field(1, b"a") + field(2, value))


def filled(piece, size=FULL):
    return piece * (size // len(piece))


def nested(depth, innermost=b""):
    for _ in range(depth):
        innermost = field(5, field(1, innermost))
    return innermost


@cache
def bomb(window_bits):
    """Far more zeros than fit under the cap."""
    stream = zlib.compressobj(wbits=window_bits)
    first, block = (stream.compress(bytes(MEBIBYTE)) + stream.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + block * 4095


def json_span(content):
    ids = b'"traceId":"%s","spanId":"%s",' % (b"1" * 32, b"1" * 16)
    return b'{"resourceSpans":[{"scopeSpans":[{"spans":[{' + ids + content + b"}]}]}]}"


PROTOBUF_BODIES = {
    "oversize": (413, lambda: bytes(LIMIT + 1)),
    "deep values": (400, lambda: export(span(attribute(nested(5000))))),
    "deep groups": (400, lambda: filled(b"\x7b")),
    "empty resources": (413, lambda: filled(field(1, b""))),
    "empty spans": (413, lambda: export(filled(field(2, b"")))),
    "empty attributes": (413, lambda: export(span(filled(field(9, b""))))),
    "empty events": (413, lambda: export(span(filled(field(11, b""))))),
    "empty links": (413, lambda: export(span(filled(field(13, b""))))),
    "empty links with padded tags": (413, lambda: export(span(filled(b"\xea\x80\x00\x80\x00")))),
    "empty array values": (413, lambda: export(span(attribute(field(5, filled(field(1, b""))))))),
    "chains of arrays": (413, lambda: export(span(filled(attribute(nested(25, field(1, b"x" * 11))))))),
}
HTTP_BODIES = {
    "gzip bomb": (413, PROTOBUF | {"content-encoding": "gzip"}, lambda: bomb(31)),
    "deflate bomb": (413, JSON | {"content-encoding": "deflate"}, lambda: bomb(15)),
    "empty gzip streams": (413, PROTOBUF | {"content-encoding": "gzip"}, lambda: filled(gzip.compress(b""))),
    "endless gzip header": (400, PROTOBUF | {"content-encoding": "gzip"}, lambda: b"\x1f\x8b\x08\x08" + filled(b"a")),
    "oversize with no length": (413, PROTOBUF, lambda: (bytes(MEBIBYTE) for _ in range(2 * LIMIT // MEBIBYTE))),
    "deep JSON": (400, JSON, lambda: b'{"x":' + b"[" * 100_000),
    "deep JSON values": (
        400,
        JSON,
        lambda: json_span(b'"attributes":[{"value":' + b'{"arrayValue":{"values":[' * 5000),
    ),
    "empty JSON events": (413, JSON, lambda: json_span(b'"events":[' + filled(b"{},") + b"{}]")),
    "JSON of escapes": (400, JSON, lambda: b'{"x":"' + filled(rb"\\")),
    "JSON of half characters": (400, JSON, lambda: b'{"x":"' + filled(rb"\ud800")),
}


def call(server, body, **options):
    with grpc.insecure_channel(server.grpc) as channel:
        return channel.unary_unary(EXPORT).future(body, timeout=90, **options).code()


@pytest.mark.parametrize("name", PROTOBUF_BODIES)
def test_hostile_protobuf_is_refused_on_both_transports(server, name):
    status, make = PROTOBUF_BODIES[name]
    body = make()
    with measured(server, f"{name}, HTTP"):
        assert server.http.post("/v1/traces", content=body, headers=PROTOBUF).status_code == status
    with measured(server, f"{name}, gRPC"):
        assert call(server, body) == CODES[status]


@pytest.mark.parametrize("name", HTTP_BODIES)
def test_hostile_compression_and_json_are_refused(server, name):
    status, headers, make = HTTP_BODIES[name]
    with measured(server, name):
        assert server.http.post("/v1/traces", content=make(), headers=headers).status_code == status


def test_refused_bodies_are_let_go_at_once(server):
    body, receiver = filled(b"\x7b"), server.processes[0]
    before = receiver.memory_info().rss
    for _ in range(10):
        assert server.http.post("/v1/traces", content=body, headers=PROTOBUF).status_code == 400
        assert call(server, body) == CODES[400]
    assert receiver.memory_info().rss - before < 7 * LIMIT


def test_a_bomb_is_refused_over_grpc(server):
    with measured(server, "gzip bomb, gRPC"):
        assert call(server, bytes(HEADROOM + LIMIT), compression=grpc.Compression.Gzip) == CODES[413]


@pytest.mark.parametrize(
    "make",
    [
        lambda: export(span(field(5, filled(b"cookie")), trace=2)),
        lambda: export(span(attribute(nested(40, field(1, b"cookie" + filled(b"x", FULL - 1000)))), trace=3)),
        lambda: export(span(filled(field(13, field(3, b"x" * 12))) + field(5, b"cookie"), trace=4)),
    ],
    ids=["a word that masking looks for", "that word deep down", "links just long enough"],
)
def test_the_costliest_exports_within_the_limits_fit(server, make, request):
    with measured(server, request.node.callspec.id):
        server.send(make())


def listing(document, item=b"0,"):
    """The document, with a very long list in place of "*"."""
    return lambda: json.dumps(document).encode().replace(b'"*"', b"[" + filled(item, FULL // 2) + b"0]")


REST_BODIES = {
    "oversize": ("/monitors", lambda: filled(b" ", 2 * MEBIBYTE)),
    "oversize evalset": ("/evalsets", lambda: filled(b" ", 33 * MEBIBYTE)),
    "deep": ("/monitors", lambda: filled(b"[", MEBIBYTE)),
    **{
        f"params {depth} deep": (
            "/monitors",
            lambda depth=depth: (
                b'{"name":"deep","evaluators":[{"evaluator":"tool_trajectory","params":'
                b'{"expected_calls":[{"name":"a","arguments":%s}]}}]}' % (b'{"a":' * depth + b"1" + b"}" * depth)
            ),
        )
        for depth in (300, 900)
    },
    "deep evalset": ("/evalsets", lambda: filled(b"[", LIMIT // 2)),
    "deep YAML": ("/evalsets/deep/import?format=yaml", lambda: filled(b"[", MEBIBYTE)),
    "empty threads": ("/evalsets", listing({"name": "a", "threads": "*"}, b"{},")),
    "wrong turns": ("/suite-runs/1/trials", listing({"turns": "*"})),
    "wrong calls": ("/suite-runs/1/trials", listing({"turns": [{"case": {"tool_calls": ["*"]}}]})),
    "wrong trace ids": ("/suite-runs", listing({"trials": [{"trace_ids": "*"}]})),
    "wrong evaluators": ("/suite-runs", listing({"evaluators": "*"})),
    "wrong recordings": ("/evalsets/a/threads", listing({"turns": [{"message": "a", "ballerina": {"tools": "*"}}]})),
    "empty rows": ("/evalsets/rows/import?format=csv", lambda: b"message\n" + filled(b"a\n", FULL // 2)),
    "unknown fields": ("/suite-runs", lambda: json.dumps(dict.fromkeys(range(FULL // 32), 0)).encode()),
}


@pytest.mark.parametrize("name", REST_BODIES)
def test_a_hostile_rest_body_is_refused(server, name):
    path, make = REST_BODIES[name]
    with measured(server, f"REST, {name}"):
        assert server.api.post(path, content=make(), headers=JSON).status_code in (400, 413, 422)


def rejected(server, body):
    return ExportTraceServiceResponse.FromString(server.send(body).content).partial_success.rejected_spans


@pytest.mark.skipif(not IS_LONG, reason="Only `make fuzz` fills a trace.")
@pytest.mark.parametrize(
    ("trace", "spans", "content"),
    [(5, 25_000, b""), (6, 1, filled(field(11, b""), 400_000)), (7, 1, attribute(field(5, field(1, b"") * 2_000_000)))],
    ids=["spans", "events", "array values"],
)
def test_a_trace_that_never_stops_growing_is_cut_off_and_can_still_be_read(server, trace, spans, content, request):
    with measured(server, f"a trace full of {request.node.callspec.id}"):
        refused = [
            rejected(server, export(b"".join(span(content, trace, n * spans + each + 1) for each in range(spans))))
            for n in range(40)
        ]
        assert refused == [0] * 5 + [spans] * 35
        eventually(lambda: server.api.get(f"/traces/{trace:032x}/scores").json()["state"] == "done", 300)
        check_it_scores(server)
        assert server.api.get(f"/traces/{trace:032x}").text.count('"parent_span_id"') == 5 * spans
