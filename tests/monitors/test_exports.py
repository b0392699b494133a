import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest, ExportLogsServiceResponse
from sqlalchemy import func, select

from tests.monitors.test_costs import settle_together
from tests.support.model_server import Refusal
from tests.support.receiver import Receiver, answer, send_what_is_due
from tests.support.spans import SECOND, a_run
from tracegrade.collector.tables import chunks
from tracegrade.monitors.exports import files, outbox
from tracegrade.monitors.exports.formats import CSV_COLUMNS, formatted
from tracegrade.monitors.exports.sending import EventSender


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def send(rig, after=0):
    rig.now += after * SECOND
    send_what_is_due(EventSender(rig.database, rig.vault, rig.clock, rig.loader))


def flat(message):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in message.attributes}


def events(*requests):
    return [
        flat(resource.resource)
        | flat(record)
        | {"event": record.event_name, "trace": record.trace_id.hex(), "span": record.span_id}
        for request in requests
        for resource in ExportLogsServiceRequest.FromString(gzip.decompress(request.body)).resource_logs
        for record in resource.scope_logs[0].log_records
    ]


def status(rig):
    destination = rig.get("/destinations/out")
    return tuple(destination[field] for field in ("state", "queued", "sent", "rejected", "dropped"))


def test_a_file_has_what_the_list_has(rig, monkeypatch):
    monkeypatch.setattr(files, "_PAGE", 2)
    rig.monitor({"evaluator": "step_success_rate", "name": "=1+1"})
    settle_together(rig, [a_run(failing=["sumTool"] * (n < 3)) for n in range(7)])
    listed = rig.get("/monitors/health/scores")["items"]

    def export(**query):
        return rig.api.get("/monitors/health/scores/export", params=query)

    assert [json.loads(line) for line in export(format="jsonl").iter_lines()] == listed
    assert [json.loads(line) for line in export(format="jsonl", limit=3).iter_lines()] == listed[:3]
    rows = [(row["evaluator"], row["passed"]) for row in csv.DictReader(io.StringIO(export(passed=False).text))]
    assert rows == [("'=1+1", "false")] * 3
    assert next(csv.reader(io.StringIO(export(status="error").text))) == [*CSV_COLUMNS]
    assert (export(format="xml").status_code, rig.api.get("/monitors/no/scores/export").status_code) == (422, 404)


@given(st.text('=+-@ \t\r\n\0",;a'))
def test_a_cell_is_never_a_formula_and_loses_nothing(text):
    _, row = csv.reader(io.StringIO("".join(formatted([dict.fromkeys(CSV_COLUMNS, text)], "csv")), newline=""))
    assert not row[0].lstrip().startswith(tuple("=+-@\0"))
    assert [cell.removeprefix("'") for cell in row] == [text.replace("\0", "\ufffd")] * len(CSV_COLUMNS)


def test_results_become_events_on_the_judged_spans(rig, receiver, model):
    rig.create("/destinations", name="out", url=receiver.url, headers={"X-Key": "hunter2"})
    model.script = lambda _: Refusal(400)
    rig.monitor("step_success_rate", rig.judge(model, "Is {llm_span.output} right?", "llm"))
    failed, toolless = a_run(failing=["sumTool"]), a_run(tools=[])
    rig.settle(failed, toolless, service="shop")
    send(rig)

    (request,) = receiver.requests
    assert (request.path, request.headers["x-key"], status(rig)) == ("/v1/logs", "hunter2", ("ok", 0, 4, 0, 0))
    by = {(event["trace"], event["gen_ai.evaluation.name"]): event for event in events(request)}
    scored, error = by[failed.id, "step_success_rate"], by[failed.id, "quality"]
    assert (scored["event"], scored["service.name"]) == ("gen_ai.evaluation.result", "shop")
    assert (scored["gen_ai.evaluation.score.value"], scored["gen_ai.evaluation.score.label"]) == (0.0, "fail")
    assert (scored["span"], error["span"]) == (failed.spans[0].span_id, failed.spans[-1].span_id)
    assert error["error.type"] == "judge_rejected"
    assert "gen_ai.evaluation.score.value" not in error | by[toolless.id, "step_success_rate"]
    assert "hunter2" not in str(rig.get("/destinations"))


def test_an_outage_or_a_wrong_key_loses_nothing_and_a_rescore_is_sent_too(rig, receiver):
    rig.create("/destinations", name="out", url=receiver.url, monitors=["health"], explanations=False)
    rig.monitor()
    rig.monitor(name="other")
    receiver.answers = [answer(503, retry_after=30), answer(401)]
    rig.settle(a_run())
    for after, requests in ((0, 1), (29, 1), (1, 2), (1, 2)):
        send(rig, after)
        assert (len(receiver.requests), status(rig)) == (requests, ("failing", 1, 0, 0, 0))
    rig.create(f"/monitors/health/runs/{rig.get('/monitors/health/runs')['items'][0]['id']}/rerun")
    rig.wait()
    send(rig)
    first, second = events(receiver.requests[-1])
    assert ([first], status(rig)) == (events(receiver.requests[0]), ("ok", 0, 2, 0, 0))
    assert first["log.record.uid"] != second["log.record.uid"] and "gen_ai.evaluation.explanation" not in first


def test_batches_are_bounded_and_a_bad_one_blocks_no_other(sqlite_rig, receiver, monkeypatch):
    monkeypatch.setattr(outbox, "BATCH", 2)
    sqlite_rig.create("/destinations", name="out", url=receiver.url)
    sqlite_rig.monitor()
    partial = ExportLogsServiceResponse(partial_success={"rejected_log_records": 1}).SerializeToString()
    receiver.answers = [answer(400), answer(200, partial), answer(200, b"{}")]
    settle_together(sqlite_rig, [a_run() for _ in range(5)])
    send(sqlite_rig)
    assert ([len(events(each)) for each in receiver.requests], status(sqlite_rig)) == ([2, 2, 1], ("ok", 0, 2, 3, 0))


def test_a_dead_destination_keeps_only_the_newest(rig, receiver, monkeypatch):
    monkeypatch.setattr(outbox, "MOST_QUEUED", 2)
    rig.create("/destinations", name="out", url=receiver.url)
    rig.monitor()
    receiver.answers = [answer(500)]
    traces = [a_run() for _ in range(4)]
    for trace in traces:
        rig.settle(trace)
    send(rig)
    assert status(rig) == ("failing", 2, 0, 0, 2)
    rig.api.put("/destinations/out", json={}).raise_for_status()
    send(rig)
    assert [event["trace"] for event in events(receiver.requests[-1])] == [trace.id for trace in traces[2:]]


def test_our_own_events_are_not_stored_so_they_make_no_loop(sqlite_rig, receiver):
    sqlite_rig.create("/destinations", name="out", url=receiver.url)
    sqlite_rig.monitor()
    sqlite_rig.settle(a_run())
    send(sqlite_rig)
    (request,) = receiver.requests
    headers = {name: request.headers[name] for name in ("content-type", "content-encoding")}
    sqlite_rig.http.post(request.path, content=request.body, headers=headers).raise_for_status()
    sqlite_rig.wait(60)
    with sqlite_rig.database.read() as connection:
        assert connection.scalar(select(func.count()).select_from(chunks)) == 1
    assert status(sqlite_rig) == ("ok", 0, 1, 0, 0)
