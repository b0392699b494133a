from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from tests.support.spans import EPOCH, SECOND, a_run, export
from tracegrade.collector.replays import register_replays
from tracegrade.monitors.feedback import following, storage
from tracegrade.monitors.tables import results

UNKNOWN = "ab" * 16


def vote(rig, trace=None, name="thumbs", value=True, **fields):
    return rig.create("/feedback", name=name, value=value, **({"trace_id": trace.id} if trace else {}), **fields)


def a_turn(number, session="chat-1"):
    return a_run(start=EPOCH + number * SECOND, attributes={"gen_ai.conversation.id": session})


def figures(rig, monitor="feedback"):
    found = rig.get(f"/monitors/{monitor}/summary")["evaluators"]
    return {each["name"]: (each["scored"], each["mean"], each["pass_rate"]) for each in found}


def held_by(rig):
    return [item["trace_id"] for item in rig.get("/monitors/feedback/scores")["items"]]


def listed(rig, **filters):
    return [item["trace_id"] for item in rig.get("/traces", **filters)["items"]]


def test_each_user_has_one_vote_and_all_count(rig):
    rig.settle(trace := a_run())
    first = vote(rig, trace, user_id="u1")
    again = vote(rig, trace, user_id="u1", value=False, comment="Wrong\0sum.")
    vote(rig, trace, user_id=2)
    vote(rig, trace, "csat", 4, min=1, max=5, user_id="u1")

    assert (again["feedback_id"], again["state"], again["attached_to"]) == (first["feedback_id"], "attached", trace.id)
    assert figures(rig) == {"thumbs": (2, 0.5, 0.5), "csat": (1, 0.75, 1)}
    scores = rig.scores(trace.id)
    assert (scores["state"], scores["score"], scores["passed"], scores["monitors"]) == ("done", 0.625, False, [])
    assert (scores["items"][0]["explanation"], scores["items"][0]["params"]["user_id"]) == ("Wrong\0sum.", "u1")

    assert rig.api.delete(f"/feedback/{first['feedback_id']}").status_code == 204
    assert rig.api.delete(f"/feedback/{first['feedback_id']}").status_code == 404
    assert (figures(rig)["thumbs"], rig.scores(trace.id)["passed"]) == ((1, 1, 1), True)


def test_a_resend_or_another_vote_leaves_a_result_as_it_is(rig):
    def stored():
        with rig.database.read() as connection:
            return connection.execute(select(results).order_by(results.c.id)).all()

    rig.settle(trace := a_run())
    vote(rig, trace, id="a", user_id="u1")
    (before,) = stored()
    rig.wait()
    vote(rig, trace, id="a", user_id="u1")
    vote(rig, trace, id="b", user_id="u1")
    assert (stored()[0], len(stored())) == (before, 2)


@pytest.mark.parametrize(
    ("fields", "score", "passed"),
    [
        ({"value": 3, "min": 1, "max": 5}, 0.5, False),
        ({"value": 3, "min": 1, "max": 5, "passed": True}, 0.5, True),
        ({"value": -1, "min": -1}, 0, False),
        ({"value": True, "higher_is_better": False}, 0, False),
    ],
)
def test_a_value_is_scaled(sqlite_rig, fields, score, passed):
    posted = vote(sqlite_rig, trace_id=UNKNOWN, **fields)
    assert (posted["value"], posted["score"], posted["passed"]) == (fields["value"], score, passed)


def test_bad_votes_are_refused_with_their_whole_batch(sqlite_rig):
    good = {"trace_id": UNKNOWN, "name": "csat", "value": 1}
    for wrong, field in [
        ({"value": 4}, "value"),
        ({"value": "1"}, "value"),
        ({"value": 10**400}, "value"),
        ({"value": True, "max": 5}, "value"),
        ({"min": 1, "max": 1}, "max"),
        ({"trace_id": "nope"}, "trace_id"),
        ({"trace_id": None}, "trace_id"),
        ({"session_id": "chat-1"}, "trace_id"),
    ]:
        refusal = sqlite_rig.api.post("/feedback/batch", json={"items": [good, good | wrong]}).json()
        assert [error["field"] for error in refusal["errors"]] == [f"items[1].{field}"]
    assert sqlite_rig.get("/feedback")["items"] == sqlite_rig.get("/monitors")["items"] == []


def test_feedback_waits_for_its_trace_and_follows_a_late_span(rig):
    trace = a_run(start=EPOCH + 120 * SECOND)
    assert vote(rig, trace)["state"] == "waiting"
    rig.wait()
    assert [each["trace_id"] for each in rig.get("/feedback", state="waiting")["items"]] == [trace.id]
    rig.settle(trace)
    assert (held_by(rig), rig.get("/feedback", state="waiting")["items"]) == ([trace.id], [])

    late = trace.tool("sumTool", trace.spans[0])
    late.start_time_unix_nano = EPOCH
    rig.send(export([late]))
    rig.wait()
    (item,) = rig.scores(trace.id)["items"]
    assert (item["revision"], item["start_time"]) == (2, rig.get(f"/traces/{trace.id}")["start_time"])
    assert len(rig.get("/monitors/feedback/timeseries")["items"]) == 1
    assert (listed(rig, feedback="thumbs"), rig.get("/monitors/feedback/runs")["items"]) == ([trace.id], [])


def test_a_conversations_feedback_sits_on_its_latest_turn_and_counts_once(rig):
    vote(rig, session_id="chat-1")
    rig.wait()
    vote(rig, session_id="chat-1", service="tutor", value=False)
    rig.settle(first := a_turn(1))
    assert held_by(rig) == [first.id]
    rig.settle(third := a_turn(3), a_turn(2))
    assert (held_by(rig), figures(rig)) == ([third.id], {"thumbs": (1, 0, 0)})
    assert [item["target"] for item in rig.scores(first.id)["conversation"]] == ["chat-1"]
    assert (rig.scores(first.id)["score"], len(rig.get("/feedback", session_id="chat-1")["items"])) == (None, 1)


def test_a_shared_session_id_needs_its_service(rig):
    vote(rig, name="early", session_id="chat-2")
    rig.settle(first := a_turn(1))
    vote(rig, session_id="chat-1")
    rig.send(a_turn(1, "chat-2").export())
    rig.settle(other := a_turn(2), a_turn(2, "chat-2"), service="other")
    assert held_by(rig) == [first.id]
    assert [each["name"] for each in rig.get("/feedback", state="ambiguous")["items"]] == ["early"]

    refusal = rig.api.post("/feedback", json={"session_id": "chat-1", "name": "csat", "value": 1}).json()
    assert refusal["errors"][0]["field"] == "service"
    assert vote(rig, session_id="chat-1", service="other", environment="")["attached_to"] == other.id


def test_traces_are_listed_by_one_name_and_once(rig):
    rig.settle(liked := a_turn(1), mixed := a_turn(2), other := a_turn(3))
    votes = [(liked, "thumbs", True), *[(mixed, "thumbs", up) for up in (True, False, False)], (other, "csat", 0.2)]
    items = [{"trace_id": t.id, "name": name, "value": value, "id": n} for n, (t, name, value) in enumerate(votes)]
    assert len(rig.create("/feedback/batch", items=items)["items"]) == 5

    assert listed(rig, passed=False) == [other.id, mixed.id]
    assert listed(rig, feedback="thumbs") == listed(rig, feedback="thumbs", service="tutor") == [mixed.id, liked.id]
    assert listed(rig, feedback="thumbs", passed=False) == listed(rig, feedback="thumbs", max_score=0) == [mixed.id]
    page = rig.get("/traces", feedback="thumbs", limit=1)
    assert listed(rig, feedback="thumbs", cursor=page["next_cursor"]) == [liked.id]


def test_feedback_on_a_replay_stays_out(rig):
    trace = a_turn(1)
    with rig.database.write() as connection:
        register_replays(connection, [trace.id], [], rig.now)
    vote(rig, trace)
    rig.settle(trace)
    vote(rig, session_id="chat-1")
    assert ([each["state"] for each in rig.get("/feedback")["items"]], figures(rig)) == (["replay"] * 2, {})


def test_what_waits_is_bounded_in_number_and_time(rig, monkeypatch):
    monkeypatch.setattr(following, "MOST_WAITING", 2)
    monkeypatch.setattr(storage, "MOST_ON_A_SUBJECT", 3)
    rig.settle(trace := a_run())
    vote(rig, trace, "kept")
    for name in "abc":
        vote(rig, name=name, trace_id=UNKNOWN)
    assert rig.api.post("/feedback", json={"trace_id": UNKNOWN, "name": "d", "value": 1}).status_code == 422
    rig.wait()
    assert [each["name"] for each in rig.get("/feedback")["items"]] == ["c", "b", "kept"]
    rig.wait(7 * 86400)
    assert [each["name"] for each in rig.get("/feedback")["items"]] == ["kept"]


def test_the_monitor_keeps_clear_of_a_users_and_takes_alerts(rig):
    rig.monitor(name="feedback")
    rig.settle(trace := a_run())
    vote(rig, trace, value=False)
    rule = {"evaluator": "thumbs", "below": 0.5, "min_samples": 1}
    rig.api.patch("/monitors/feedback-2", json={"alerts": [rule]}).raise_for_status()
    rig.wait()
    assert [(alert["subject"], alert["trace_ids"]) for alert in rig.get("/alerts")["items"]] == [("thumbs", [trace.id])]
    changes = rig.api.post("/apply", json=rig.get("/export")).json()["changes"]
    assert [change["action"] for change in changes] == ["unchanged"] * 2

    assert rig.api.post("/monitors/feedback-2/run").status_code == 409
    assert rig.api.post("/monitors", json={"name": "more", "type": "feedback"}).status_code == 409
    assert rig.api.patch("/monitors/feedback-2", json={"evaluators": ["run_success"]}).status_code == 422
    assert rig.api.patch("/monitors/feedback", json={"evaluators": []}).status_code == 422
    assert rig.get("/monitors/feedback-2/estimate")["calls"] == 0
    rig.api.delete("/monitors/feedback-2").raise_for_status()
    assert (rig.get("/feedback")["items"], rig.scores(trace.id)["passed"]) == ([], True)


def test_a_monitor_that_was_applied_first_gets_the_feedback(sqlite_rig):
    sqlite_rig.api.post("/apply", json={"monitors": [{"name": "users", "type": "feedback"}]}).raise_for_status()
    sqlite_rig.settle(trace := a_run())
    vote(sqlite_rig, trace)
    assert figures(sqlite_rig, "users") == {"thumbs": (1, 1, 1)}


def test_first_posts_at_the_same_time_all_count(rig):
    rig.settle(trace := a_run())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: vote(rig, trace, user_id=number % 4), range(8)))
    assert (figures(rig), len(rig.get("/monitors")["items"])) == ({"thumbs": (4, 1, 1)}, 1)


def test_a_fall_in_feedback_is_drift(sqlite_rig):
    for version, liked in (("1.4", True), ("1.5", False)):
        traces = [a_run(start=sqlite_rig.now + index * 1000) for index in range(150)]
        items = [{"trace_id": trace.id, "name": "thumbs", "value": liked} for trace in traces]
        sqlite_rig.create("/feedback/batch", items=items)
        sqlite_rig.send(
            export([span for trace in traces for span in trace.spans], resource={"service.version": version})
        )
        sqlite_rig.wait()
        sqlite_rig.wait(120)
    assert [alert["subject"] for alert in sqlite_rig.get("/alerts", kind="drift")["items"]] == ["thumbs"]
