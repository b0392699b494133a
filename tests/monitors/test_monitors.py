import os

import pytest

from tests.support.rig import ORPHAN_SECONDS
from tests.support.spans import EPOCH, SECOND, TraceBuilder, a_run, export
from tracegrade.monitors import scoring

SUCCESS = {"evaluator": "step_success_rate"}
DAY = 86400 * SECOND


def needs(*tools, **fields):
    return {"evaluator": "tool_coverage", "params": {"required_tools": tools}, **fields}


def states(rig, *traces):
    return [rig.scores(trace.id)["monitors"][0]["state"] for trace in traces]


def runs(rig, *fields):
    return [tuple(run[field] for field in fields) for run in rig.get("/monitors/health/runs")["items"]]


def post(rig, path, status=200):
    response = rig.api.post(f"/monitors/health/{path}")
    assert response.status_code == status, response.text
    return response.json()


def patch(rig, **fields):
    return rig.api.patch("/monitors/health", json=fields).raise_for_status().json()


def test_a_past_monitor_waits_for_traces_that_are_still_open(rig):
    rig.settle(settled := a_run())
    still_open = a_run()
    still_open.spans[0].parent_span_id = os.urandom(8)
    rig.send(still_open.export())
    assert rig.monitor(type="past")["last_run"]["status"] == "queued"
    rig.settle(later := a_run())

    assert states(rig, settled, still_open, later) == ["done", "pending", "out_of_range"]
    assert runs(rig, "status") == [("running",)]
    rig.wait(ORPHAN_SECONDS)
    assert states(rig, still_open) == ["done"]
    assert runs(rig, "status", "progress") == [("succeeded", {"done": 2, "total": 2})]


def test_start_and_end_use_the_traces_own_time(rig):
    old, inside, recent = (a_run(start=EPOCH - days * DAY) for days in (9, 5, 1))
    rig.settle(old, inside, recent)
    rig.monitor(type="past", start="2027-01-10T08:00:00Z", end="2027-01-14T08:00:00Z")
    rig.wait(0)
    assert states(rig, old, inside, recent) == ["out_of_range", "done", "out_of_range"]


def test_a_future_monitor_with_a_start_scores_the_past_and_goes_on(rig):
    rig.settle(old := a_run(start=EPOCH - 9 * DAY), recent := a_run())
    rig.monitor(start="2027-01-14T00:00:00Z")
    rig.settle(new := a_run())
    assert states(rig, old, recent, new) == ["out_of_range", "done", "done"]
    assert runs(rig, "trigger", "scored") == [("schedule", 1), ("created", 1)]


def test_a_trace_that_was_open_when_a_future_monitor_was_made_is_not_its(rig):
    rig.send((trace := a_run()).export())
    rig.monitor()
    rig.wait()
    assert (states(rig, trace), rig.scores(trace.id)["state"]) == (["out_of_range"], "done")


def test_an_idle_tick_records_no_run(rig):
    rig.monitor(filter={"service": "other"})
    rig.wait()
    rig.settle(trace := a_run())
    assert (states(rig, trace), runs(rig)) == (["filtered_out"], [])


def test_a_monitors_filter_takes_attributes_and_words(rig):
    rig.monitor(filter={"attributes": {"tenant": "acme"}, "q": "refund", "error": False})
    traces = [a_run(question=text, attributes={"tenant": name}) for name in ("acme", "b") for text in ("refund", "hi")]
    rig.settle(*traces)
    assert states(rig, *traces) == ["done", "filtered_out", "filtered_out", "filtered_out"]


def test_sampling_keeps_conversations_whole_and_an_evaluator_may_set_its_own(rig):
    rig.monitor(SUCCESS, needs("sumTool", sampling_rate=0.2), sampling_rate=0.5)
    chats = [[a_run(attributes={"session.id": f"chat-{index}"}) for _ in range(2)] for index in range(60)]
    rig.send(export([span for chat in chats for turn in chat for span in turn.spans]))
    rig.wait()

    seen = [tuple(states(rig, *chat)) for chat in chats]
    assert set(seen) == {("done", "done"), ("sampled_out", "sampled_out")}
    half, fifth = (figures["scored"] for figures in rig.get("/monitors/health/summary")["evaluators"])
    assert half == 2 * seen.count(("done", "done"))
    assert 10 < fifth < 40 < half < 80


def test_a_pause_leaves_no_hole(rig):
    rig.monitor()
    assert post(rig, "pause")["state"] == "paused"
    rig.settle(trace := a_run())
    assert (states(rig, trace), rig.scores(trace.id)["state"]) == (["paused"], "done")
    assert "Resume it first" in post(rig, "run", 409)["detail"]
    post(rig, "resume")
    assert states(rig, trace) == ["pending"]
    rig.wait(86400)
    assert rig.scores(trace.id)["score"] == 1


def test_run_now_does_not_wait_for_the_interval(rig):
    rig.monitor(interval_seconds=3600)
    rig.send((trace := a_run()).export())
    rig.wait(ticks=False)
    assert states(rig, trace) == ["pending"]
    run = post(rig, "run", 201)
    rig.wait(0, ticks=False)
    assert rig.get(f"/monitors/health/runs/{run['id']}")["scored"] == 1


def test_an_edit_applies_from_now_and_a_rerun_applies_it_to_an_old_run(rig):
    rig.monitor(needs("typo"), SUCCESS)
    rig.settle(first := a_run())
    assert patch(rig, evaluators=[needs("sumTool")])["evaluators"][0]["level"] == "trace"
    rig.settle(second := a_run())
    assert [rig.scores(trace.id)["score"] for trace in (first, second)] == [0.5, 1]

    post(rig, f"runs/{runs(rig, 'id')[-1][0]}/rerun", 201)
    assert states(rig, first, second) == ["pending", "done"]
    rig.wait(0)
    assert [item["params"] for item in rig.scores(first.id)["items"]] == [{"required_tools": ["sumTool"]}]
    assert [(each["name"], each["scored"]) for each in rig.get("/monitors/health/summary")["evaluators"]] == [
        ("tool_coverage", 2)
    ]
    assert runs(rig, "trigger", "scored") == [("rerun", 1), ("schedule", 1), ("schedule", 2)]


def test_an_edited_past_monitor_runs_again_and_drops_what_it_no_longer_covers(rig):
    rig.settle(kept := a_run(["a"]), dropped := a_run(["b"]))
    rig.monitor(type="past")
    rig.wait(0)
    patch(rig, description="Only words.")
    patch(rig, filter={"tool": "a"})
    rig.wait(0)
    assert states(rig, kept, dropped) == ["done", "filtered_out"]
    assert runs(rig, "trigger", "scored") == [("edit", 1), ("created", 2)]


def test_a_run_goes_in_batches_that_survive_a_restart_and_can_be_cancelled(rig, monkeypatch):
    monkeypatch.setattr(scoring, "_BATCH", 2)
    rig.settle(*(traces := [a_run() for _ in range(5)]))
    run_id = rig.monitor(type="past")["last_run"]["id"]
    for done in (2, 4):
        rig.restart()
        rig.worker.step(list)
        assert runs(rig, "status", "progress") == [("running", {"done": done, "total": 5})]
    assert "not finished" in post(rig, f"runs/{run_id}/rerun", 409)["detail"]

    assert post(rig, f"runs/{run_id}/cancel")["status"] == "cancelled"
    rig.wait()
    assert states(rig, *traces) == ["done"] * 4 + ["out_of_range"]
    assert "cancelled" in rig.scores(traces[-1].id)["monitors"][0]["explanation"]

    again = post(rig, f"runs/{run_id}/rerun", 201)
    rig.wait(0)
    assert states(rig, *traces) == ["done"] * 5
    assert rig.get("/monitors/health/summary")["evaluators"][0]["scored"] == 5
    assert "already finished" in post(rig, f"runs/{again['id']}/cancel", 409)["detail"]


def test_while_spans_arrive_scoring_takes_more_turns_than_reading_but_not_all(rig, monkeypatch):
    monkeypatch.setattr(scoring, "_BATCH", 2)
    rig.settle(*(a_run() for _ in range(11)))
    rig.monitor(type="past")
    rig.send(a_run().export())
    rig.now += SECOND
    rig.worker.step(list)
    assert runs(rig, "progress") == [({"done": 8, "total": 11},)]
    assert len(rig.get("/traces")["items"]) == 12


@pytest.mark.parametrize("kind", ["past", "future"])
def test_a_late_span_replaces_the_results_as_a_set(rig, kind):
    trace = TraceBuilder()
    trace.tool("other", top := trace.agent("top"))
    if kind == "past":
        rig.settle(trace)
    rig.monitor(needs("sumTool", level="agent"), type=kind)
    rig.settle(trace)
    helper = trace.agent("helper", top)
    rig.send(export([helper, trace.tool("sumTool", helper)]))
    rig.wait()

    items = rig.scores(trace.id)["items"]
    assert [(item["target"], item["score"], item["revision"]) for item in items] == [("top", 0, 2), ("helper", 1, 2)]
    assert rig.get("/monitors/health/summary")["evaluators"][0]["scored"] == 2


def test_a_late_span_that_takes_a_trace_out_of_the_filter_takes_its_score_away(rig):
    rig.monitor(filter={"q": "draft"})
    rig.settle(trace := a_run(answer="draft"))
    rig.send(export([trace.llm(trace.spans[0], "Again?", "final")]))
    rig.wait()
    assert (states(rig, trace), rig.scores(trace.id)["items"]) == (["filtered_out"], [])


def test_the_overall_score_weighs_each_evaluator_once_and_forgets_a_deleted_monitor(rig):
    rig.monitor(SUCCESS, name="other")
    rig.monitor(SUCCESS, needs("absent", level="agent"))
    trace = a_run()
    for name in ("b", "c"):
        trace.agent(name, trace.spans[0])
    rig.settle(trace)
    assert (rig.scores(trace.id)["score"], rig.get("/traces")["items"][0]["score"]) == (0.5, 0.5)

    assert rig.api.delete("/monitors/health").status_code == 204
    assert [(row["score"], row["passed"]) for row in rig.get("/traces")["items"]] == [(1, True)]
    assert rig.api.get("/monitors/health").status_code == 404
    assert rig.monitor()["last_run"] is None


def test_a_run_that_raises_holds_up_no_other_and_leaves_no_hole(rig, monkeypatch, caplog):
    rig.monitor(needs("sumTool"))
    rig.monitor(name="other")
    real = scoring.result_row
    with monkeypatch.context() as patched:
        patched.setattr(
            scoring, "result_row", lambda monitor_id, *rest: 1 / 0 if monitor_id == 1 else real(monitor_id, *rest)
        )
        rig.settle(trace := a_run())
    assert [each["state"] for each in rig.scores(trace.id)["monitors"]] == ["pending", "done"]
    assert "ZeroDivisionError" in caplog.text
    rig.wait(30)
    assert len(rig.scores(trace.id)["items"]) == 2


def test_a_past_monitor_runs_again_when_its_filter_goes_from_a_number_to_a_boolean(sqlite_rig):
    sqlite_rig.settle(a_run(attributes={"beta": 1}), flagged := a_run(attributes={"beta": True}))
    sqlite_rig.monitor(type="past", filter={"attributes": {"beta": 1}})
    sqlite_rig.wait()
    sqlite_rig.api.patch("/monitors/health", json={"filter": {"attributes": {"beta": True}}}).raise_for_status()
    sqlite_rig.wait()
    assert [item["trace_id"] for item in sqlite_rig.get("/monitors/health/scores")["items"]] == [flagged.id]
