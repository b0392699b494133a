import threading

import pytest

from tests.support.model_server import GOOD, ModelServer, Refusal
from tests.support.server import Server, eventually
from tests.support.spans import EPOCH, SECOND, TraceBuilder, a_run, export
from tracegrade.monitors.judging import storing


def outcomes(rig, trace):
    return [(item["status"], item["reason"] or item["score"]) for item in rig.scores(trace.id)["items"]]


def test_a_result_keeps_the_prompt_the_reply_and_the_version(rig, model):
    model.script = lambda _: '{"score": 0.75, "explanation": "Close."}'
    rig.monitor(rig.judge(model, "{agent_trace.format_steps()}", "agent", temperature=0.3))
    rig.api.put("/evaluators/quality", json={"prompt": "Steps: {agent_trace.format_steps()}"}).raise_for_status()
    rig.settle(trace := a_run())

    (result,), (call,) = rig.scores(trace.id)["items"], model.calls
    assert (result["prompt"], result["reply"]) == (call.prompt, model.script(call))
    assert (result["passed"], result["explanation"], result["evaluator_version"]) == (False, "Close.", 2)
    assert (result["target"], result["span_id"]) == ("math_tutor", trace.spans[0].span_id.hex())
    assert (call.body["temperature"], call.headers["authorization"]) == (0.3, "Bearer sk-provider-key")


@pytest.mark.parametrize(
    ("answer", "outcome", "calls"),
    [
        ('{"score": null}', ("skipped", "judge_unsure"), 1),
        ("Lovely weather.", ("error", "judge_reply_unreadable"), 2),
        (Refusal(400, "bad request"), ("error", "judge_rejected"), 1),
    ],
)
def test_what_cannot_pass_is_not_tried_again_later(sqlite_rig, model, answer, outcome, calls):
    model.script = lambda _: answer
    sqlite_rig.monitor(sqlite_rig.judge(model, max_retries=1))
    sqlite_rig.settle(trace := a_run())
    sqlite_rig.wait(86400)
    assert (outcomes(sqlite_rig, trace), len(model.calls)) == ([outcome], calls)


def test_a_slow_judge_is_a_timeout(sqlite_rig, model):
    release = threading.Event()
    model.script = lambda _: release.wait(60) and GOOD
    sqlite_rig.monitor(sqlite_rig.judge(model, timeout_seconds=0.2))
    sqlite_rig.settle(trace := a_run())
    release.set()
    assert outcomes(sqlite_rig, trace) == [("error", "timeout")]


def test_a_mended_key_is_tried_at_once_and_never_shown(rig, model, caplog):
    def script(call):
        key = call.headers["authorization"]
        return f"PASS. You sent {key}" if "new" in key else Refusal(401, f"Incorrect API key: {key}")

    model.script = script
    rig.monitor(rig.judge(model))
    rig.settle(trace := a_run())
    assert outcomes(rig, trace) == [("error", "judge_rejected")]
    assert rig.get("/monitors/health")["last_run"]["status"] == "failed"
    shown = str(rig.scores(trace.id))

    edit = {"model": "openai/judge", "api_base": model.url, "api_key": "sk-provider-new"}
    shown += rig.api.put("/providers/quality", json=edit).raise_for_status().text
    rig.wait(0)
    assert outcomes(rig, trace) == [("scored", 1)]
    assert "sk-provider" not in f"{shown} {rig.scores(trace.id)} {rig.get('/providers')} {caplog.text}"


def test_a_retry_pays_only_for_the_calls_that_failed(rig, model):
    model.script = lambda call: Refusal(429) if "second" in call.prompt and len(model.calls) <= 2 else GOOD
    rig.monitor(rig.judge(model, "{llm_span.output}", "llm"))
    trace = a_run(answer="first")
    trace.llm(trace.spans[0], "And?", "second")
    rig.settle(trace)
    assert outcomes(rig, trace) == [("scored", 1), ("error", "judge_unreachable")]
    rig.wait(5)
    assert (outcomes(rig, trace), len(model.calls)) == ([("scored", 1)] * 2, 3)


def test_rules_do_not_wait_for_judges_and_judges_take_the_newest_first(rig, model):
    rig.monitor({"evaluator": "step_success_rate"}, rig.judge(model))
    rig.api.put("/providers/quality", json={"model": "openai/judge", "api_base": model.url, "max_concurrency": 1})
    traces = [a_run(answer=f"answer {index}", start=EPOCH + index * SECOND) for index in (1, 0, 3, 2)]
    rig.send(export([span for trace in traces for span in trace.spans]))
    rig.wait(judges=False)
    assert (outcomes(rig, traces[0]), rig.scores(traces[0].id)["state"]) == ([("scored", 1)], "pending")
    assert rig.get("/monitors/health")["last_run"]["progress"] == {"done": 0, "total": 4}

    rig.wait(0)
    order = [int(call.prompt.split("answer ")[1][0]) for call in model.calls]
    assert (set(order[:2]), set(order[2:])) == ({3, 2}, {1, 0})


@pytest.mark.parametrize("action", ["pause", "runs/1/cancel"])
def test_a_pause_or_a_cancel_stops_the_spending(rig, model, action):
    rig.monitor(rig.judge(model))
    rig.send((trace := a_run()).export())
    rig.wait(judges=False)
    rig.api.post(f"/monitors/health/{action}").raise_for_status()
    rig.wait()
    assert (model.calls, rig.scores(trace.id)["state"]) == ([], "done")


def test_a_verdict_on_a_revision_that_has_passed_is_not_stored(rig, model):
    trace = a_run(answer="draft")

    def script(call):
        if "draft" in call.prompt:
            rig.send(export([trace.llm(trace.spans[0], "Again?", "final")]))
            rig.wait(1, judges=False)
        return "FAIL" if "draft" in call.prompt else "PASS"

    model.script = script
    rig.monitor(rig.judge(model))
    rig.settle(trace)
    assert (outcomes(rig, trace), rig.scores(trace.id)["state"]) == ([], "pending")
    rig.wait()
    assert outcomes(rig, trace) == [("scored", 1)]


def test_a_skip_costs_no_call(sqlite_rig, model):
    sqlite_rig.monitor(sqlite_rig.judge(model))
    (health_check := TraceBuilder()).span("GET /health")
    sqlite_rig.settle(health_check, uncaptured := a_run(question=None, answer=None))
    assert outcomes(sqlite_rig, health_check) == [("skipped", "not_an_agent_run")]
    assert (outcomes(sqlite_rig, uncaptured), model.calls) == ([("skipped", "content_not_captured")], [])


def test_a_preview_gives_the_outcome_and_the_prompt_and_stores_nothing(sqlite_rig, model):
    params = sqlite_rig.judge(model)["params"]
    sqlite_rig.settle(trace := a_run())
    judged = sqlite_rig.api.post("/evaluators/quality/preview", json={"trace_id": trace.id, "params": params}).json()
    ruled = sqlite_rig.api.post("/evaluators/step_success_rate/preview", json={"trace_id": trace.id}).json()
    assert (judged["items"][0]["score"], judged["prompt"]) == (1, model.calls[0].prompt)
    assert (ruled["items"][0]["score"], ruled["prompt"]) == (1, None)
    assert sqlite_rig.scores(trace.id)["items"] == []


def test_a_model_alone_uses_the_environment_and_a_hung_provider_holds_up_no_other(tmp_path, model):
    release = threading.Event()
    variables = {"OPENAI_API_BASE": model.url, "OPENAI_API_KEY": "sk-from-the-environment"}
    with ModelServer() as hung, Server(tmp_path, **variables) as server:
        hung.script = lambda _: release.wait(60) and GOOD
        server.create("/providers", name="hung", model="openai/judge", api_base=hung.url, max_concurrency=2)
        server.create("/evaluators", name="quality", prompt="{trace.output}")
        for name, params in (("stuck", {"provider": "hung"}), ("free", {"model": "openai/judge"})):
            server.create(
                "/monitors", name=name, interval_seconds=1, evaluators=[{"evaluator": "quality", "params": params}]
            )
        server.send(export([span for index in range(10) for span in a_run(answer=f"{index}.").spans]))

        eventually(
            lambda: server.get("/monitors/free/summary")["evaluators"][0]["scored"] == 10 and len(hung.calls) > 1
        )
        assert len(hung.calls) == 2
        release.set()
        eventually(lambda: server.get("/monitors/stuck/summary")["evaluators"][0]["scored"] == 10)
    assert {call.headers["authorization"] for call in model.calls} == {"Bearer sk-from-the-environment"}


def test_a_cancelled_judge_is_named_beside_the_rules_that_ran(rig, model):
    rig.monitor({"evaluator": "step_success_rate"}, rig.judge(model))
    rig.send((trace := a_run()).export())
    rig.wait(judges=False)
    rig.api.post("/monitors/health/runs/1/cancel").raise_for_status()
    (standing,) = rig.scores(trace.id)["monitors"]
    assert standing["explanation"].startswith("No current result from quality: the trace's run was cancelled")


def test_a_backlog_follows_a_renamed_judge(rig, model):
    rig.monitor(judge := rig.judge(model))
    rig.send((trace := a_run()).export())
    rig.wait(judges=False)
    rig.api.patch("/monitors/health", json={"evaluators": [judge | {"name": "renamed"}]}).raise_for_status()
    rig.wait(0)
    assert [item["evaluator"] for item in rig.scores(trace.id)["items"]] == ["renamed"]


def test_a_verdict_that_cannot_be_stored_is_paid_for_once(rig, model, monkeypatch):
    real = storing.result_row
    monkeypatch.setattr(storing, "result_row", lambda *given: 1 / 0 if given[5].score else real(*given))
    rig.monitor(rig.judge(model))
    rig.settle(trace := a_run())
    assert (outcomes(rig, trace), len(model.calls)) == ([("error", "evaluator_failed")], 1)


def test_half_an_emoji_in_a_reply_is_stored(rig, model):
    model.script = lambda _: "PASS \ud83d"
    rig.monitor(rig.judge(model))
    rig.settle(trace := a_run())
    assert outcomes(rig, trace) == [("scored", 1)]


def test_a_trace_that_mentions_the_temperature_does_not_switch_it_off(sqlite_rig, model):
    model.script = lambda call: Refusal(400, call.prompt) if "temperature" in call.prompt else GOOD
    sqlite_rig.monitor(sqlite_rig.judge(model))
    for answer in ("The temperature is 20C.", "Fine."):
        sqlite_rig.settle(a_run(answer=answer))
    assert model.calls[-1].body["temperature"] == 0


def test_a_provider_keeps_its_vendor_while_a_monitor_names_a_model_of_it(sqlite_rig, model):
    sqlite_rig.monitor(sqlite_rig.judge(model) | {"params": {"provider": "quality", "model": "openai/larger"}})
    response = sqlite_rig.api.put("/providers/quality", json={"model": "anthropic/judge", "api_key": "sk-other"})
    assert "Monitor 'health' names a model" in response.json()["detail"]
    sqlite_rig.settle(a_run())
    assert model.calls[0].body["model"] == "larger"


def test_a_misspelt_vendor_is_named_and_mended_by_an_edit(sqlite_rig, model):
    sqlite_rig.monitor(sqlite_rig.judge(model))
    sqlite_rig.api.put("/providers/quality", json={"model": "opnai/judge", "api_key": None}).raise_for_status()
    sqlite_rig.settle(trace := a_run())
    assert "knows no vendor" in sqlite_rig.scores(trace.id)["items"][0]["explanation"]
    sqlite_rig.api.put("/providers/quality", json={"model": "openai/judge", "api_base": model.url})
    sqlite_rig.wait(0)
    assert outcomes(sqlite_rig, trace) == [("scored", 1)]
