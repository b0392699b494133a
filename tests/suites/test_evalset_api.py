import json
from pathlib import Path

import pytest
from sqlalchemy import delete

from tests.support.spans import EPOCH, SECOND, TraceBuilder, a_run
from tracegrade.collector.tables import traces
from tracegrade.suites.evalsets import storage

RECORDINGS = Path(__file__).parents[1] / "recordings"
SUM = {"name": "sumTool", "arguments": {"a": 2, "b": 3}}


def a_turn(number, **more):
    return a_run(
        question=f"Q{number}", start=EPOCH + number * SECOND, attributes={"gen_ai.conversation.id": "chat"}, **more
    )


def capture(rig, status, **body):
    response = rig.api.post("/evalsets/cases/capture", json=body)
    assert response.status_code == status, response.text
    return response.json()


def said(thread):
    return [(turn["message"], turn["answer"]) for turn in thread["turns"]]


def test_evalsets_and_threads_are_stored_edited_and_deleted(rig):
    rig.create("/evalsets", name="cases", description="a\0b", threads=[{"id": "a/b\0", "message": "x\0y"}, "Hi"])
    assert rig.api.post("/evalsets", json={"name": "cases"}).status_code == 409
    rig.create("/evalsets/cases/threads", id="last", reviewed=False, turns=["One", "Two"])
    assert rig.api.post("/evalsets/cases/threads", json={"id": "last", "message": "Hi"}).status_code == 409
    (row,) = rig.get("/evalsets")["items"]
    assert (row["description"], row["threads"], row["turns"], row["unreviewed"]) == ("a\0b", 3, 4, 1)

    rig.api.put("/evalsets/cases/threads/a%2Fb%00", json={"message": "x\0y", "answer": "z"}).raise_for_status()
    assert [said(thread)[0] for thread in rig.get("/evalsets/cases")["threads"]] == [
        ("x\0y", "z"),
        ("Hi", None),
        ("One", None),
    ]
    assert rig.api.delete("/evalsets/cases/threads/last").status_code == 204
    assert rig.api.get("/evalsets/cases/threads/last").status_code == 404
    assert rig.api.put("/evalsets/cases", json={"name": "other"}).status_code == 422
    assert len(rig.api.put("/evalsets/cases", json={"threads": ["Only"]}).json()["threads"]) == 1
    assert rig.api.delete("/evalsets/cases").status_code == 204
    assert rig.api.get("/evalsets/cases").status_code == 404


def test_a_refused_change_stores_nothing(sqlite_rig, monkeypatch):
    refused = sqlite_rig.api.post("/evalsets/cases/import?format=csv", content="question,anser\nHi,Ho")
    assert refused.json()["detail"].startswith("body: Line 1: There is no column 'anser'")
    deep = {"message": "Hi", "calls": [{"name": "a", "arguments": json.loads("[" * 220 + "]" * 220)}]}
    assert sqlite_rig.api.post("/evalsets", json={"name": "cases", "threads": [deep]}).status_code == 422
    assert sqlite_rig.get("/evalsets")["items"] == []

    monkeypatch.setattr(storage, "MAX_THREADS", 1)
    sqlite_rig.create("/evalsets", name="cases", threads=["Hi"])
    assert sqlite_rig.api.post("/evalsets/cases/threads", json={"message": "Ho"}).status_code == 409
    assert "suite file" in sqlite_rig.api.post("/evalsets/cases/threads", json={"message": "Ho", "setup": "ls"}).text
    assert len(sqlite_rig.get("/evalsets/cases")["threads"]) == 1


def test_a_captured_trace_is_unreviewed_until_confirmed_and_outlives_its_trace(rig):
    rig.settle(run := a_run(answer="It is 6."))
    captured = capture(rig, 201, trace_id=run.id)
    thread = captured["thread"]
    assert (said(thread), thread["turns"][0]["tool_calls"]) == ([("What is 2 + 3?", "It is 6.")], [SUM])
    assert (thread["reviewed"], thread["source_traces"], captured["notes"]) == (False, [run.id], [])

    rig.api.put(f"/evalsets/cases/threads/{thread['id']}", json={"message": "2 + 3?", "answer": "5"})
    again = capture(rig, 200, trace_id=run.id.upper())
    assert (again["change"], said(again["thread"]), again["thread"]["reviewed"]) == (
        "unchanged",
        [("2 + 3?", "5")],
        False,
    )

    assert rig.api.post("/evalsets/cases/review", json={"threads": [thread["id"], "other"]}).status_code == 404
    assert rig.get(f"/evalsets/cases/threads/{thread['id']}")["reviewed"] is False
    assert rig.api.post("/evalsets/cases/review", json={"threads": [thread["id"]]}).json()["unreviewed"] == 0
    with rig.database.write() as connection:
        connection.execute(delete(traces))
    assert [said(each) for each in rig.get("/evalsets/cases")["threads"]] == [[("2 + 3?", "5")]]


def test_a_conversation_that_goes_on_gains_only_its_new_turns(rig):
    rig.settle(second := a_turn(2), a_turn(1))
    thread = capture(rig, 201, trace_id=second.id, conversation=True)["thread"]
    assert said(thread) == [("Q1", "It is 5."), ("Q2", "It is 5.")]
    rig.api.put(f"/evalsets/cases/threads/{thread['id']}", json={"message": "Q1", "answer": "Mended", "reviewed": True})
    assert capture(rig, 200, session_id="chat")["thread"]["reviewed"]

    rig.settle(a_turn(3))
    grown = capture(rig, 200, session_id="chat")
    assert (grown["change"], grown["thread"]["reviewed"]) == ("extended", False)
    assert [said(each) for each in rig.get("/evalsets/cases")["threads"]] == [[("Q1", "Mended"), ("Q3", "It is 5.")]]


def test_a_lone_later_turn_comes_with_a_warning(sqlite_rig):
    sqlite_rig.settle(first := a_turn(1), second := a_turn(2))
    assert capture(sqlite_rig, 201, trace_id=first.id)["notes"] == []
    assert "later turn" in capture(sqlite_rig, 201, trace_id=second.id)["notes"][0]


def test_arguments_that_were_not_recorded_or_are_not_json_are_left_unsaid(sqlite_rig):
    run = a_run(tools=())
    run.tool("quiet", run.spans[0])
    run.tool("odd", run.spans[0], {"x": float("nan")})
    sqlite_rig.settle(run)
    calls = capture(sqlite_rig, 201, trace_id=run.id)["thread"]["turns"][0]["tool_calls"]
    assert calls == [{"name": "quiet", "arguments": None}, {"name": "odd", "arguments": None}]


def test_a_shared_session_id_needs_its_service(rig):
    rig.settle(a_turn(1), service="tutor")
    rig.settle(a_turn(2), service="shop")
    assert "shop (no environment), tutor" in capture(rig, 422, session_id="chat")["detail"]
    assert said(capture(rig, 201, session_id="chat", service="shop")["thread"]) == [("Q2", "It is 5.")]
    capture(rig, 404, session_id="other")


def test_what_cannot_be_replayed_is_refused_with_the_cause(sqlite_rig):
    (health := TraceBuilder()).span("GET /healthz")
    sqlite_rig.settle(health, silent := a_run(question=None))
    assert "no agent" in capture(sqlite_rig, 422, trace_id=health.id)["detail"]
    assert "content capture" in capture(sqlite_rig, 422, trace_id=silent.id)["detail"]
    capture(sqlite_rig, 404, trace_id="f" * 32)
    capture(sqlite_rig, 422)
    assert sqlite_rig.get("/evalsets")["items"] == []


@pytest.mark.parametrize("framework", ["pydantic-ai", "strands"])
def test_a_real_trace_exports_as_ballerina_with_its_parallel_calls(sqlite_rig, framework):
    sqlite_rig.send((RECORDINGS / framework / "parallel_tools.pb").read_bytes())
    sqlite_rig.wait()
    (listed,) = sqlite_rig.get("/traces")["items"]
    (step,) = capture(sqlite_rig, 201, trace_id=listed["trace_id"])["thread"]["turns"][0]["tool_calls"]
    document = sqlite_rig.get("/evalsets/cases/export")
    (trace,) = document["threads"][0]["traces"]
    assert set(trace) == {"id", "userMessage", "iterations", "output", "tools", "toolCalls", "startTime", "endTime"}
    assert (len(step), trace["toolCalls"]) == (2, step)
    (again,) = sqlite_rig.create("/evalsets", **document | {"name": "copy"})["threads"]
    assert (again["turns"][0]["tool_calls"], again["reviewed"]) == ([step], False)
