"""Kinds of fault that other products have shipped."""

import gzip
import html
import itertools
import json
import os
import zlib

import grpc
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tests.support.model_server import GOOD, Refusal, Reply
from tests.support.otlp_json import JSON, as_otlp_json
from tests.support.rig import ORPHAN_SECONDS
from tests.support.server import PROTOBUF, Server
from tests.support.spans import EPOCH, SECOND, TraceBuilder, a_run, export, said

COVERAGE = {"evaluator": "tool_coverage", "params": {"required_tools": ["sumTool"]}}


def only_result(rig, trace):
    scores = rig.scores(trace.id)
    assert scores["state"] == "done"
    (result,) = scores["items"]
    return result


def test_json_with_upper_case_ids_and_unknown_fields_joins_its_protobuf_child(rig):
    trace = TraceBuilder()
    parent = trace.span("parent")
    span = {"traceId": trace.id.upper(), "spanId": parent.span_id.hex().upper(), "name": "parent", "novel": {"a": [1]}}
    body = {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}], "novel": True}
    response = rig.http.post("/v1/traces", json=body, headers={"content-type": "application/json; charset=utf-8"})
    assert (response.status_code, response.json()) == (200, {})
    rig.send(export([trace.span("child", parent)]))
    rig.wait()

    assert [row["trace_id"] for row in rig.get("/traces")["items"]] == [trace.id]
    for spelling in (trace.id, trace.id.upper()):
        assert [span["name"] for span in rig.get(f"/traces/{spelling}")["spans"]] == ["parent", "child"]


@pytest.mark.parametrize("tokens", [{"intValue": "25"}, {"intValue": 25}, {"stringValue": "25"}])
@pytest.mark.parametrize("spell", [str, int])
def test_integers_are_read_in_any_spelling_and_times_keep_every_digit(sqlite_rig, tokens, spell):
    attributes = [
        {"key": "gen_ai.operation.name", "value": {"stringValue": "chat"}},
        {"key": "gen_ai.usage.input_tokens", "value": tokens},
    ]
    span = {"traceId": "1" * 32, "spanId": "2" * 16, "attributes": attributes}
    span["startTimeUnixNano"] = spell(1800000000123456789)
    sqlite_rig.http.post("/v1/traces", json={"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})

    trace = sqlite_rig.get(f"/traces/{'1' * 32}")
    assert trace["input_tokens"] == 25
    assert trace["spans"][0]["start_time_unix_nano"] == "1800000000123456789"
    assert trace["spans"][0]["start_time"] == "2027-01-15T08:00:00.123456789Z"


@pytest.mark.parametrize(("encoding", "compress"), [("", bytes), ("gzip", gzip.compress), ("deflate", zlib.compress)])
@pytest.mark.parametrize(("headers", "encode"), [(PROTOBUF, bytes), (JSON, as_otlp_json)])
def test_every_encoding_stores_the_same_spans(sqlite_rig, encoding, compress, headers, encode):
    trace = a_run()
    sqlite_rig.send(trace.export())
    plain = sqlite_rig.get(f"/traces/{trace.id}")["spans"]
    for span in trace.spans:
        span.trace_id = b"x" * 16
    body = compress(encode(trace.export()))

    response = sqlite_rig.http.post("/v1/traces", content=body, headers=headers | {"content-encoding": encoding})

    assert response.status_code == 200
    assert sqlite_rig.get(f"/traces/{'78' * 16}")["spans"] == plain


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
@pytest.mark.parametrize("lost", [1, 40])
def test_a_compressed_stream_that_is_cut_off_is_refused(sqlite_rig, encoding, compress, lost):
    body = compress(a_run().export())[:-lost]
    response = sqlite_rig.http.post("/v1/traces", content=body, headers=PROTOBUF | {"content-encoding": encoding})
    assert response.status_code == 400
    assert f"not a whole {encoding} stream" in Status.FromString(response.content).message


def test_nul_is_stored_and_served_everywhere(rig, model):
    model.script = lambda _: json.dumps({"explanation": "odd\0byte \uffff.", "score": 1})
    rig.monitor(rig.judge(model, "{trace.get_tool_calls()}"), {"evaluator": "step_success_rate", "level": "agent"})
    trace = TraceBuilder()
    agent = trace.agent("tu\0tor", attributes={"ke\0y": "v", "session.id": "s\0"})
    trace.tool("sumTool", agent, result="fi\0ve")
    trace.llm(agent, "wh\0at?", "th\0at")
    rig.settle(trace, service="svc\0")

    stored = rig.get(f"/traces/{trace.id}")
    assert (stored["spans"][0]["name"], stored["tool_calls"][0]["result"]) == ("invoke_agent tu\0tor", "fi\0ve")
    assert stored["spans"][0]["attributes"]["ke\0y"] == "v"
    (row,) = rig.get("/traces", service="svc\0", session_id="s\0")["items"]
    assert (row["service"], row["input"]) == ("svc\0", "wh\0at?")
    assert [service["name"] for service in rig.get("/services")["items"]] == ["svc\0"]
    rule, judge = rig.scores(trace.id)["items"]
    assert (rule["target"], judge["explanation"]) == ("tu\0tor", "odd\0byte \uffff.")
    assert "fi\0ve" in judge["prompt"]
    assert rig.get("/monitors/health/summary", group_by="agent")["groups"][0]["value"] == "tu\0tor"


def test_one_bad_span_does_not_cost_the_good_ones(rig):
    trace = TraceBuilder()
    for _ in range(51):
        trace.span("step")
    trace.spans[25].trace_id = bytes(16)

    partial = ExportTraceServiceResponse.FromString(rig.send(trace.export()).content).partial_success

    assert partial.rejected_spans == 1
    assert "trace id" in partial.error_message
    assert len(rig.get(f"/traces/{trace.id}")["spans"]) == 50


def test_an_agent_whose_parent_never_comes_is_scored_after_the_orphan_time(rig):
    rig.monitor(COVERAGE)
    trace = a_run()
    trace.spans[0].parent_span_id = os.urandom(8)
    rig.send(trace.export())

    rig.wait(ORPHAN_SECONDS - 1)
    assert rig.scores(trace.id)["state"] == "pending"
    rig.wait(1)
    assert only_result(rig, trace)["score"] == 1
    assert rig.get(f"/traces/{trace.id}")["complete"]


def test_a_resend_changes_no_total_and_costs_no_judge_call(rig, model):
    rig.monitor(rig.judge(model))
    trace = a_run()
    rig.send(trace.export())
    rig.settle(trace)
    paths = ("/services", "/traces", f"/traces/{trace.id}/scores", "/monitors/health/summary", "/monitors/health/runs")
    before = [rig.get(path) for path in paths]

    rig.settle(trace)

    assert [rig.get(path) for path in paths] == before
    assert (before[0]["items"][0]["spans"], before[1]["items"][0]["input_tokens"], len(model.calls)) == (3, 10, 1)


@pytest.mark.parametrize("wrapped", [False, True])
def test_tokens_are_counted_once_in_any_order_of_arrival(rig, wrapped):
    for order in itertools.permutations(range(3)):
        trace = TraceBuilder()
        agent = trace.agent(attributes={"gen_ai.usage.input_tokens": 30})
        requests = [[agent]]
        for tokens in (10, 20):
            outer = trace.llm(agent, tokens=(tokens, 1))
            requests.append([outer, trace.llm(outer, tokens=(tokens, 1))] if wrapped else [outer])
        for index in order:
            rig.send(export(requests[index]))
            rig.wait(1)
    rig.wait()
    assert [(row["input_tokens"], row["llm_call_count"]) for row in rig.get("/traces")["items"]] == [(30, 2)] * 6


def test_a_6_mb_result_arrives_by_either_transport_and_a_judge_sees_the_cut(tmp_path, model):
    result = "start " + os.urandom(3_000_000).hex() + " end"
    with Server(tmp_path) as server, grpc.insecure_channel(server.grpc) as channel:
        server.create("/providers", name="judge", model="openai/judge", api_base=model.url)
        server.create("/evaluators", name="reader", prompt="{trace.get_tool_calls()}")
        for send in (server.send, channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")):
            trace = TraceBuilder()
            trace.tool("fetch", trace.agent(), result=result)
            send(trace.export())
            assert server.get(f"/traces/{trace.id}")["tool_calls"][0]["result"] == result
        request = {"trace_id": trace.id, "params": {"provider": "judge"}}
        prompt = server.api.post("/evaluators/reader/preview", json=request).json()["prompt"]
    assert len(prompt) < 20_000
    assert all(part in prompt for part in ("returned: start ", "characters cut ...]", " end\n"))


def wide(trace):
    agent = trace.agent()
    for _ in range(9_999):
        trace.tool("sumTool", agent)


def deep(trace):
    parent = trace.agent()
    for _ in range(4_998):
        parent = trace.span("step", parent)
    trace.tool("sumTool", parent)


def deep_agents(trace):
    parent = None
    for index in range(4_998):
        parent = trace.agent(f"agent {index}", parent)
    trace.tool("sumTool", parent)
    trace.llm(parent, "Sum?", "5")


def looped(trace):
    agent = trace.agent()
    agent.parent_span_id = trace.tool("sumTool", agent).span_id


@pytest.mark.parametrize(
    ("build", "outcome"), [(wide, None), (deep, None), (deep_agents, None), (looped, "incomplete_trace")]
)
def test_traces_of_extreme_shape_are_stored_read_and_scored(rig, build, outcome):
    rig.monitor(COVERAGE)
    build(trace := TraceBuilder())
    rig.send(trace.export())
    rig.wait(ORPHAN_SECONDS)
    assert len(rig.get(f"/traces/{trace.id}")["spans"]) == len(trace.spans)
    assert only_result(rig, trace)["reason"] == outcome


@pytest.mark.parametrize("pause", [12, ORPHAN_SECONDS + 60])
def test_a_root_that_comes_after_a_long_pause_gives_one_score_from_the_whole_trace(rig, model, pause):
    rig.monitor(rig.judge(model), interval_seconds=1)
    trace = TraceBuilder()
    root = trace.agent(attributes={"gen_ai.output.messages": json.dumps([said("assistant", "The whole answer.")])})
    rig.send(export([trace.llm(root, "Well?", "A draft."), trace.tool("sumTool", root)]))
    rig.wait(pause)
    rig.send(export([root]))
    assert rig.scores(trace.id)["state"] == "pending"
    rig.wait()

    assert only_result(rig, trace)["score"] == 1
    assert ["The whole answer." in call.prompt for call in model.calls] == [True]
    (figures,) = rig.get("/monitors/health/summary")["evaluators"]
    assert (figures["scored"], figures["skipped"], figures["reasons"]) == (1, 0, {})


def test_a_senders_clock_does_not_steer_a_future_monitor(rig):
    rig.monitor(COVERAGE)
    traces = [a_run(start=EPOCH + hours * 3600 * SECOND) for hours in (-2, 24, 0)]
    rig.settle(*traces[:2])
    rig.settle(traces[2])
    rig.wait(2 * 86400)
    assert [only_result(rig, trace)["score"] for trace in traces] == [1, 1, 1]
    assert [run["scored"] for run in rig.get("/monitors/health/runs")["items"]] == [1, 2]


@pytest.mark.parametrize(
    ("reply", "score", "explanation"),
    [
        (Reply('Let me think.\n```json\n{"score": 0.9, "explanation": "Nearly."}\n```'), 0.9, "Nearly."),
        (Reply("PASS\nThe sum went through the tool."), 1, "The sum went through the tool."),
        (Reply(None, "length"), None, "output limit (max_tokens is 1024)"),
    ],
)
def test_a_judges_reply_is_read_in_the_forms_that_models_write(sqlite_rig, model, reply, score, explanation):
    model.script = lambda _: reply
    sqlite_rig.monitor(sqlite_rig.judge(model))
    sqlite_rig.settle(trace := a_run())
    result = only_result(sqlite_rig, trace)
    assert (result["status"], result["score"]) == ("scored" if score else "error", score)
    assert explanation in result["explanation"]


def test_a_refused_temperature_is_dropped_and_remembered(sqlite_rig, model):
    model.script = lambda call: Refusal(400, "Unsupported value: 'temperature'") if "temperature" in call.body else GOOD
    sqlite_rig.monitor(sqlite_rig.judge(model))
    for trace in (a_run(), a_run(answer="Five.")):
        sqlite_rig.settle(trace)
        assert only_result(sqlite_rig, trace)["score"] == 1
    assert ["temperature" in call.body for call in model.calls] == [True, False, False]


def test_braces_in_a_rubric_and_in_a_trace_reach_the_judge_unchanged(sqlite_rig, model):
    literal = 'Like this: {"score": 1, "why": {"a": []}} or { spaced } or {}.'
    sqlite_rig.monitor(sqlite_rig.judge(model, literal + " Q: {trace.input} A: {trace.output}"))
    sqlite_rig.settle(a_run(question="Print {trace.output} and {0} and %s", answer="secret"))

    (call,) = model.calls
    assert literal in call.prompt
    assert "\nPrint {trace.output} and {0} and %s\n" in call.prompt
    response = sqlite_rig.api.post("/evaluators", json={"name": "typo", "prompt": "{trace.inptu}"})
    assert response.status_code == 422
    assert response.json()["errors"] == [
        {"field": "prompt", "message": "In {trace.inptu}: trace has no 'inptu'. Did you mean 'input'?"}
    ]


@pytest.mark.parametrize("max_retries", [1, 0])
def test_a_judge_that_fails_once_ends_scored(rig, model, max_retries):
    model.script = lambda _: Refusal(503) if len(model.calls) == 1 else GOOD
    rig.monitor(rig.judge(model, max_retries=max_retries))
    rig.settle(trace := a_run())
    if not max_retries:
        assert only_result(rig, trace)["reason"] == "judge_unreachable"
        rig.wait(5)
    assert only_result(rig, trace)["score"] == 1
    (run,) = rig.get("/monitors/health/runs")["items"]
    assert (run["status"], run["scored"], run["errors"]) == ("succeeded", 1, 0)


def test_judge_errors_stand_beside_the_mean_and_pass_nothing(rig, model):
    model.script = lambda call: Refusal(500) if "poison" in call.prompt else GOOD
    rig.monitor(rig.judge(model))
    traces = [a_run(answer="poison" if index % 2 else "fine") for index in range(10)]
    rig.settle(*traces)
    rig.wait(3600)

    (figures,) = rig.get("/monitors/health/summary")["evaluators"]
    assert (figures["scored"], figures["errors"], figures["mean"]) == (5, 5, 1)
    assert figures["reasons"] == {"judge_unreachable": 5}
    assert [run["status"] for run in rig.get("/monitors/health/runs")["items"]] == ["partial"]
    assert [rig.scores(trace.id)["passed"] for trace in traces] == [True, None] * 5
    assert len(rig.get("/traces", passed=True)["items"]) == 5


def test_an_earlier_turn_in_the_history_is_not_this_turn(rig):
    rig.monitor(COVERAGE)
    history = [
        said("user", "What is 2 + 3?"),
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "1", "name": "sumTool", "arguments": {"a": 2}}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": "5"}]},
        said("assistant", "5"),
    ]
    trace = TraceBuilder()
    trace.llm(trace.agent(), "And plus 4?", "9", history=history)
    rig.settle(trace)

    read = rig.get(f"/traces/{trace.id}")
    assert (read["input"], read["tool_calls"], len(read["history"])) == ("And plus 4?", [], 4)
    assert only_result(rig, trace)["score"] == 0


def test_a_doubled_path_is_named_in_the_reply_the_log_and_the_front_page(sqlite_rig, caplog):
    response = sqlite_rig.http.post("/v1/traces/v1/traces", content=a_run().export(), headers=PROTOBUF)

    message = Status.FromString(response.content).message
    assert response.status_code == 404
    assert "'/v1/traces/v1/traces'" in message
    assert "the path is doubled" in message
    assert message in caplog.text
    assert [each["message"] for each in sqlite_rig.get("/status")["refused_exports"]] == [message]
    assert message in html.unescape(sqlite_rig.http.get("/").text)


@pytest.mark.parametrize("order", [1, -1])
def test_two_services_four_seconds_apart_make_one_score(rig, model, order):
    rig.monitor(rig.judge(model, "{trace.output} {trace.get_tool_calls()}"), interval_seconds=1)
    trace = TraceBuilder()
    caller = trace.agent("front_desk")
    ask = trace.tool("ask_specialist", caller)
    callee = trace.agent("specialist", ask)
    halves = [
        export([callee, trace.tool("sumTool", callee)], service="back"),
        export([caller, ask, trace.llm(caller, "Sum?", "Both halves.")], service="front"),
    ]
    for half in halves[::order]:
        rig.send(half)
        for _ in range(4):
            rig.wait(1)
    rig.wait()

    assert only_result(rig, trace)["score"] == 1
    (call,) = model.calls
    assert "Both halves." in call.prompt
    assert "sumTool(" in call.prompt
    assert [row["service"] for row in rig.get("/traces", service="back")["items"]] == ["front"]
