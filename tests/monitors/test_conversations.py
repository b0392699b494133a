import pytest

from tests.support.rig import IDLE_SECONDS
from tests.support.spans import EPOCH, SECOND, TraceBuilder, a_run, export
from tracegrade.collector.chunk_store import TraceLoader
from tracegrade.monitors import subjects

BOTH_TOOLS = {"evaluator": "tool_coverage", "level": "session", "params": {"required_tools": ["search", "book"]}}


def a_turn(number, *tools, session="chat-1", **said):
    attributes = {"gen_ai.conversation.id": session}
    return a_run(tools, start=EPOCH + number * SECOND, attributes=attributes, **said)


def results(rig, monitor="health"):
    items = rig.get(f"/monitors/{monitor}/scores")["items"]
    return [(item["trace_id"], item["reason"] or item["score"]) for item in items]


def test_a_conversation_is_scored_once_it_is_idle_and_again_if_it_goes_on(rig):
    rig.monitor(BOTH_TOOLS)
    rig.settle(first := a_turn(1))
    rig.wait(IDLE_SECONDS - 100)
    rig.settle(second := a_turn(2, "search"))
    rig.wait(IDLE_SECONDS - 100)
    assert (results(rig), rig.scores(first.id)["state"]) == ([], "done")
    assert "once it is idle" in rig.scores(first.id)["monitors"][0]["explanation"]

    rig.wait(100)
    assert results(rig) == [(second.id, 0.5)]
    rig.settle(third := a_turn(3, "book"))
    assert results(rig) == [(second.id, 0.5)]
    rig.wait(IDLE_SECONDS)
    assert results(rig) == [(third.id, 1)]

    (result,) = rig.scores(first.id)["conversation"]
    assert (result["level"], result["target"], result["trace_id"]) == ("session", "chat-1", third.id)
    assert [rig.scores(turn.id)["score"] for turn in (second, third)] == [None, 1]
    assert rig.get("/monitors/health/summary")["evaluators"][0].items() >= {"scored": 1, "mean": 1}.items()


def test_a_conversation_is_keyed_by_service_environment_and_session_id(rig):
    rig.monitor(BOTH_TOOLS)
    rig.settle(a_turn(1, "search"), a_turn(2, "book", session="chat-2"))
    rig.settle(a_turn(3, "book"), service="other")
    rig.settle(a_turn(4, "book"), resource={"deployment.environment.name": "staging"})
    rig.wait(IDLE_SECONDS)
    assert [score for _, score in results(rig)] == [0.5] * 4


def test_one_matching_turn_brings_in_the_whole_conversation(rig):
    rig.settle(a_turn(0, "search"))
    rig.monitor(BOTH_TOOLS, {"evaluator": "run_success"}, filter={"tool": "pay"})
    rig.settle(paying := a_turn(1, "pay"), a_turn(1, "search", session="unrelated"))
    rig.wait(IDLE_SECONDS)
    rig.settle(last := a_turn(2, "book"))
    rig.wait(IDLE_SECONDS)
    assert results(rig) == [(last.id, 1), (paying.id, 1)]


def test_a_past_monitor_judges_each_conversation_once_as_it_then_stood(rig, model):
    rig.settle(a_turn(1, question="Book it."), last := a_turn(2, question="Yes, do it.", answer="Booked."))
    rig.wait(IDLE_SECONDS)
    judge = {"evaluator": "goal_completion", "params": rig.judge(model)["params"]}
    monitor = {"name": "health", "type": "past", "evaluators": [judge]}
    assert rig.api.post("/monitors?dry_run=true", json=monitor).json().items() >= {"traces": 2, "calls": 1}.items()
    rig.create("/monitors", **monitor)
    rig.settle(a_turn(3, question="Too late."))
    rig.wait(IDLE_SECONDS)

    (call,) = model.calls
    assert ["Book it." in call.prompt, "Booked." in call.prompt, "Too late." in call.prompt] == [True, True, False]
    assert (results(rig), rig.get("/monitors/health")["last_run"]["status"]) == ([(last.id, 1)], "succeeded")


def test_an_imported_conversation_does_not_wait(sqlite_rig):
    sqlite_rig.monitor(BOTH_TOOLS)
    body = export([*a_turn(1, "search").spans, *(last := a_turn(2, "book")).spans])
    headers = {"content-type": "application/x-protobuf", "x-tracegrade-origin": "import"}
    sqlite_rig.http.post("/v1/traces", content=body, headers=headers).raise_for_status()
    sqlite_rig.wait()
    assert results(sqlite_rig) == [(last.id, 1)]


@pytest.mark.parametrize("evaluator", ["rule", "judge"])
def test_a_trace_with_no_session_id_is_skipped_until_one_arrives(sqlite_rig, model, evaluator):
    judge = sqlite_rig.judge(model, "{session.turns}", "session")
    sqlite_rig.monitor(BOTH_TOOLS if evaluator == "rule" else judge)
    sqlite_rig.settle(trace := a_run(["search", "book"]))
    assert (results(sqlite_rig), model.calls) == ([(trace.id, "no_session")], [])
    sqlite_rig.send(export([trace.span("late", trace.spans[0], {"session.id": "found"})]))
    sqlite_rig.wait(IDLE_SECONDS)
    assert results(sqlite_rig) == [(trace.id, 1)]


def test_a_page_load_in_the_session_is_not_a_turn(sqlite_rig):
    sqlite_rig.monitor(BOTH_TOOLS)
    (page := TraceBuilder(EPOCH + 9 * SECOND)).span("GET /", attributes={"session.id": "chat-1"})
    sqlite_rig.settle(turn := a_turn(1, "search", "book"), page)
    sqlite_rig.wait(IDLE_SECONDS)
    assert results(sqlite_rig) == [(turn.id, 1)]


def test_an_endless_conversation_is_skipped_and_not_scored_on_a_part(sqlite_rig, monkeypatch):
    monkeypatch.setattr(subjects, "_MAX_TURNS", 2)
    sqlite_rig.monitor(BOTH_TOOLS)
    sqlite_rig.settle(a_turn(1, "search"), a_turn(2), a_turn(3), last := a_turn(4, "book"))
    sqlite_rig.wait(IDLE_SECONDS)
    assert results(sqlite_rig) == [(last.id, "conversation_too_long")]


def test_an_edit_reaches_the_conversations_that_are_still_waiting(rig):
    rig.monitor(BOTH_TOOLS)
    rig.settle(a_turn(1, "search"), a_turn(2, "book"))
    rig.api.patch("/monitors/health", json={"evaluators": [BOTH_TOOLS | {"name": "renamed"}]}).raise_for_status()
    rig.wait(IDLE_SECONDS)
    assert [item["evaluator"] for item in rig.get("/monitors/health/scores")["items"]] == ["renamed"]


def test_a_judge_sees_the_stored_earlier_turns_when_the_trace_records_none(rig, model):
    rig.monitor({"evaluator": "relevance", "params": rig.judge(model)["params"]})
    rig.settle(a_turn(1, question="Cancel my order?", answer="Shall I?"), a_turn(3, question="Thanks."))
    rig.settle(trace := a_turn(2, question="Yes, do it.", answer="Done."))
    prompt = rig.scores(trace.id)["items"][0]["prompt"]
    assert prompt.index("Cancel my order?") < prompt.index("Shall I?") < prompt.index("Yes, do it.")
    assert "Thanks." not in prompt


def test_a_preview_takes_in_the_whole_conversation(sqlite_rig):
    sqlite_rig.settle(first := a_turn(1, "search"), a_turn(2, "book"))
    request = {"trace_id": first.id, "level": "session", "params": BOTH_TOOLS["params"]}
    assert sqlite_rig.api.post("/evaluators/tool_coverage/preview", json=request).json()["items"][0]["score"] == 1


def test_a_rerun_after_sessions_are_read_anew_leaves_one_result(rig):
    rig.monitor(BOTH_TOOLS)
    attributes = [{"gen_ai.conversation.id": f"thread-{number}", "my.chat": "real"} for number in range(3)]
    rig.settle(*(a_run(["search"], attributes=each) for each in attributes))
    rig.wait(IDLE_SECONDS)
    rig.loader = TraceLoader(["my.chat"])
    rig.start_with(rig.vault)
    rig.api.post("/reindex").raise_for_status()
    rig.api.post("/monitors/health/runs/1/rerun").raise_for_status()
    rig.wait(0)
    assert [item["target"] for item in rig.get("/monitors/health/scores")["items"]] == ["real"]


def test_a_turn_that_comes_while_the_judge_is_thinking_is_judged_too(sqlite_rig, model):
    rig, last = sqlite_rig, a_turn(2, "book")

    def script(_):
        if len(model.calls) == 1:
            rig.send(last.export())
            rig.wait(judges=False)
        return "PASS"

    model.script = script
    rig.monitor({"evaluator": "goal_completion", "params": rig.judge(model)["params"]}, filter={"tool": "pay"})
    rig.settle(a_turn(1, "pay"))
    for _ in range(2):
        rig.wait(IDLE_SECONDS)
    assert results(rig) == [(last.id, 1)]


def move_to_another_session(rig, turn):
    rig.send(export([turn.span("late", turn.spans[0], {"app.chat": "chat-2"})]))
    rig.wait()


def scores_by_session(rig):
    return sorted((item["target"], item["score"]) for item in rig.get("/monitors/health/scores")["items"])


@pytest.mark.parametrize("quiet_seconds", [0, IDLE_SECONDS], ids=["waiting", "scored"])
def test_a_conversation_has_a_result_though_a_late_span_takes_its_last_turn_away(rig, quiet_seconds):
    rig.monitor(BOTH_TOOLS)
    rig.settle(a_turn(1, "search"))
    rig.settle(last := a_turn(2, "search", "book"))
    rig.wait(quiet_seconds)
    move_to_another_session(rig, last)
    rig.wait(IDLE_SECONDS)
    assert scores_by_session(rig) == [("chat-1", 0.5), ("chat-2", 1)]
