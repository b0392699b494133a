import gzip
import json
import math
import sqlite3
from contextlib import ExitStack, closing

import grpc
import pytest
from google.rpc.error_details_pb2 import BadRequest, RetryInfo
from google.rpc.status_pb2 import Status
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tests.support.otlp_json import JSON, as_otlp_json
from tests.support.server import PROTOBUF, Server
from tests.support.spans import TraceBuilder, a_run, any_value, export, key_values
from tracegrade.collector import chunk_store
from tracegrade.collector.chunks import split_export
from tracegrade.collector.otlp.json_encoding import json_to_protobuf
from tracegrade.collector.otlp.signals import MEBIBYTE, Malformed, Signal, TooLarge

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"

values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False) | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def logs(*records):
    return LogsData(resource_logs=[{"scope_logs": [{"log_records": records}]}]).SerializeToString()


def record(span, name, body, **fields):
    return LogRecord(trace_id=span.trace_id, span_id=span.span_id, event_name=name, body=any_value(body), **fields)


@given(st.dictionaries(st.text(), values, max_size=4), st.text())
def test_json_decodes_to_the_message_that_it_was_made_from(attributes, name):
    trace = TraceBuilder()
    link = {"trace_id": b"t" * 16, "span_id": b"s" * 8, "attributes": key_values(attributes)}
    trace.span(name, b"p" * 8, attributes, name, kind=2, flags=769, links=[link], events=[{"name": name}])
    decoded = json_to_protobuf(Signal.TRACES, as_otlp_json(trace.export()))
    assert TracesData.FromString(decoded) == TracesData.FromString(trace.export())


@given(st.data(), st.booleans())
def test_a_damaged_body_is_stored_or_refused_and_nothing_else(data, is_json):
    body = bytearray(as_otlp_json(INTACT) if is_json else INTACT)
    for _ in range(data.draw(st.integers(1, 4))):
        body[data.draw(st.integers(0, len(body) - 1))] = data.draw(st.integers(0, 255))
    try:
        split = split_export(Signal.TRACES, json_to_protobuf(Signal.TRACES, body) if is_json else bytes(body), MEBIBYTE)
    except Malformed as refusal:
        assert "OTLP" in str(refusal)
    else:
        assert all(len(chunk.trace_id) == 16 for chunk in split.chunks)


INTACT = a_run().export()


def test_every_kind_of_value_is_served_as_strict_json(rig):
    trace = TraceBuilder()
    attributes = {"nan": math.nan, "low": -math.inf, "raw": b"\xff\0", "big": -(2**63), "empty": "", "no": False}
    span = trace.span("odd", attributes=attributes | {"nest": {"list": [1, None, [math.inf]]}})
    span.end_time_unix_nano = span.start_time_unix_nano = 2**64 - 1
    trace.tool("calc", span, result='{"ratio": NaN}')
    rig.settle(trace)

    served = json.loads(rig.api.get(f"/traces/{trace.id}").text, parse_constant=pytest.fail)
    assert served["spans"][0]["attributes"] == {
        **attributes,
        "nan": "NaN",
        "low": "-Infinity",
        "raw": "/wA=",
        "nest": {"list": [1, None, ["Infinity"]]},
    }
    assert served["spans"][0]["end_time_unix_nano"] == str(2**64 - 1)
    assert served["tool_calls"][0]["result"] == {"ratio": "NaN"}
    assert len(rig.get("/traces")["items"]) == 1


def test_half_an_emoji_in_json_does_not_cost_the_export(sqlite_rig):
    body = as_otlp_json((trace := a_run()).export()).replace(b"invoke_agent math", rb"\ud83d \ud83d\ude00 \\ud83d")
    assert sqlite_rig.http.post("/v1/traces", content=body, headers=JSON).status_code == 200
    assert sqlite_rig.get(f"/traces/{trace.id}")["spans"][0]["name"] == "\ufffd \U0001f600 \\ud83d_tutor"


@pytest.mark.parametrize(("headers", "body", "reply"), [(PROTOBUF, b"", b""), (JSON, b"{}", b"{}"), (JSON, b"", b"{}")])
@pytest.mark.parametrize("path", ["/v1/traces", "/v1/logs", "/v1/metrics", "/api/public/otel/v1/traces"])
def test_an_empty_export_succeeds_in_its_own_encoding(sqlite_rig, path, headers, body, reply):
    response = sqlite_rig.http.post(path, content=body, headers=headers)
    assert (response.status_code, response.content) == (200, reply)
    assert response.headers["content-type"] == headers["content-type"]


def test_a_partial_success_in_json_counts_as_a_string(sqlite_rig):
    spans = [{"traceId": "not hex", "spanId": "2" * 16}, {"traceId": "1" * 32, "spanId": "2" * 15 + "=="}]
    response = sqlite_rig.http.post("/v1/traces", json={"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
    assert response.json()["partialSuccess"]["rejectedSpans"] == "2"


@pytest.mark.parametrize(
    ("path", "headers", "body", "status", "cause"),
    [
        ("/v1/traces", JSON, b"{", 400, "not valid OTLP/JSON"),
        ("/v1/traces", JSON, b'{"resourceSpans": 3}', 400, "$.resourceSpans"),
        ("/v1/traces", JSON, b'{"resource_spans": []}', 400, "holds 'resourceSpans'"),
        ("/v1/traces", JSON, b'{"resourceLogs": []}', 400, "not 'resourceLogs'"),
        ("/v1/traces", JSON, b'{"x":' + b"[" * 100_000, 400, "too deeply"),
        ("/v1/traces", {"content-type": "text/plain"}, b"{}", 415, "Use application/x-protobuf or"),
        ("/v1/traces", JSON | {"content-encoding": "br"}, b"{}", 415, "Use gzip"),
        ("/v1/traces", JSON | {"host": "tracegrade:4318"}, b"{}", 403, "call it localhost"),
        ("/", JSON, b"{}", 404, "posts to /v1/traces"),
        ("/api/v1/traces", JSON, b"{}", 404, "posts to /v1/traces"),
    ],
    ids=range(10),
)
def test_a_refusal_is_a_status_that_names_the_cause(sqlite_rig, path, headers, body, status, cause):
    response = sqlite_rig.http.post(path, content=body, headers=headers)
    assert response.status_code == status
    assert cause in response.json()["message"]


def test_undecodable_protobuf_gets_a_status_with_details(sqlite_rig):
    response = sqlite_rig.http.post("/v1/traces", content=INTACT[:-7], headers=PROTOBUF)
    assert response.status_code == 400
    assert Status.FromString(response.content).details[0].Is(BadRequest.DESCRIPTOR)


def test_the_size_limit_counts_the_body_after_decompression(sqlite_rig):
    for size, status in ((64 * MEBIBYTE, 400), (64 * MEBIBYTE + 1, 413)):
        body = gzip.compress(bytes(size), 1)
        response = sqlite_rig.http.post("/v1/traces", content=body, headers=PROTOBUF | {"content-encoding": "gzip"})
        assert response.status_code == status


def test_a_huge_resource_cannot_be_multiplied_by_many_traces():
    body = export([TraceBuilder().span("one") for _ in range(50)], resource={"padding": "x" * 100_000})
    with pytest.raises(TooLarge):
        split_export(Signal.TRACES, body, MEBIBYTE)


def test_too_many_records_are_refused_before_they_are_parsed():
    with pytest.raises(TooLarge, match="500,000 records"):
        split_export(Signal.TRACES, export([{}] * 500_000), MEBIBYTE)


def test_a_trace_past_its_size_limit_is_refused_alone(rig, monkeypatch):
    monkeypatch.setattr(chunk_store, "MAX_TRACE_BYTES", 7000)
    huge, small = a_run(answer="x" * 7000), a_run()
    partial = ExportTraceServiceResponse.FromString(rig.send(export(huge.spans + small.spans)).content).partial_success
    rig.wait()
    assert partial.rejected_spans == 3
    assert [row["trace_id"] for row in rig.get("/traces")["items"]] == [small.id]


def test_a_busy_server_asks_for_a_retry(sqlite_rig):
    with sqlite_rig.ingest.admission() as hold:
        hold(256 * MEBIBYTE)
        response = sqlite_rig.http.post("/v1/traces", content=INTACT, headers=PROTOBUF)
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    sqlite_rig.send(INTACT)


def test_grpc_refusals_and_a_storage_fault_on_both_transports(tmp_path):
    with ExitStack() as stack:
        server = stack.enter_context(Server(tmp_path, TRACEGRADE_MAX_REQUEST_MIB="1"))
        channel = stack.enter_context(grpc.insecure_channel(server.grpc))
        call = channel.unary_unary(EXPORT)
        database = stack.enter_context(closing(sqlite3.connect(tmp_path / "data/tracegrade.db", isolation_level=None)))

        assert call.future(b"\xff\xff").exception().code() == grpc.StatusCode.INVALID_ARGUMENT
        oversize = call.future(a_run(answer="x" * MEBIBYTE).export(), compression=grpc.Compression.Gzip)
        assert oversize.exception().code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert server.http.post("/v1/traces", content=bytes(MEBIBYTE + 1), headers=PROTOBUF).status_code == 413
        assert channel.unary_unary("/opentelemetry.proto.collector.metrics.v1.MetricsService/Export")(b"") == b""

        database.execute("CREATE TRIGGER broken BEFORE INSERT ON chunks BEGIN SELECT RAISE(ABORT, 'no room'); END")
        refusal = call.future(INTACT).exception()
        assert refusal.code() == grpc.StatusCode.UNAVAILABLE
        details = Status.FromString(dict(refusal.trailing_metadata())["grpc-status-details-bin"]).details
        assert details[0].Is(RetryInfo.DESCRIPTOR)
        response = server.http.post("/v1/traces", content=INTACT, headers=PROTOBUF)
        assert (response.status_code, response.headers["retry-after"]) == (503, "1")

        database.execute("DROP TRIGGER broken")
        assert call((trace := a_run()).export(), compression=grpc.Compression.Gzip) == b""
        assert server.get(f"/traces/{trace.id}")["output"] == "It is 5."


@pytest.mark.parametrize("logs_first", [True, False])
def test_content_records_join_their_spans_and_other_logs_are_not_kept(rig, logs_first):
    trace = TraceBuilder()
    chat = trace.llm(trace.agent())
    body = logs(
        record(chat, "gen_ai.user.message", {"content": "Hello?"}),
        record(chat, "", {"message": {"content": "Hi."}}, attributes=key_values({"event.name": "gen_ai.choice"})),
        record(chat, "", "an ordinary log line"),
        LogRecord(body=any_value("a line outside any trace")),
    )
    for signal, content in [("logs", body), ("traces", trace.export())][:: 1 if logs_first else -1]:
        assert rig.send(content, signal).content == b""
        rig.wait()
    rig.http.post("/v1/logs", content=as_otlp_json(body, LogsData), headers=JSON).raise_for_status()
    rig.wait(1)

    (row,) = rig.get("/traces")["items"]
    assert (row["input"], row["output"], row["state"]) == ("Hello?", "Hi.", "settled")
    assert row["revision"] == (1 if logs_first else 2)
    assert len(rig.get(f"/traces/{trace.id}")["spans"][1]["events"]) == 2


def test_a_content_record_with_no_span_is_reported(sqlite_rig):
    response = sqlite_rig.send(logs(LogRecord(event_name="gen_ai.choice")), "logs")
    assert ExportLogsServiceResponse.FromString(response.content).partial_success.rejected_log_records == 1
