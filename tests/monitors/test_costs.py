import pytest

from tests.support.model_server import GOOD, Refusal, Reply
from tests.support.spans import EPOCH, SECOND, a_run, export

HOUR = 3600
A_DOLLAR_A_CALL = {"input": 0, "output": 100_000}  # the mock writes 10 tokens


def some_runs(count, start=EPOCH):
    return [a_run(answer=f"answer {start + index}", start=start + index * SECOND) for index in range(count)]


def settle_together(rig, traces):
    rig.send(export([span for trace in traces for span in trace.spans]))
    rig.wait()


def figures(rig, monitor="health"):
    (own,) = rig.get(f"/monitors/{monitor}/summary")["evaluators"]
    return own["scored"], own["reasons"]


def priced_judge(rig, model, **params):
    return rig.judge(model, provider={"price": A_DOLLAR_A_CALL}, max_tokens=10, **params)


def test_a_result_a_run_and_a_monitor_each_say_what_was_paid(rig, model):
    model.script = lambda call: GOOD if "try 2" in call.prompt else "Hmm."
    rig.monitor(rig.judge(model, provider={"price": {"input": 2, "output": 30}}, max_retries=1))
    rig.settle(trace := a_run())

    (result,), monitor = rig.scores(trace.id)["items"], rig.get("/monitors/health")
    usage = {"calls": 2, "input_tokens": 200, "output_tokens": 20, "cost_usd": 0.001, "unpriced_calls": 0}
    assert [result[key] for key in ("input_tokens", "output_tokens", "cost_usd", "cached")] == [200, 20, 0.001, False]
    assert monitor["usage"] == monitor["last_run"]["usage"] == usage

    rig.api.post("/monitors/health/runs/1/rerun").raise_for_status()
    rig.wait(0)
    assert len(model.calls) == 2


def test_a_model_with_no_price_has_no_cost_and_a_listed_one_needs_no_setting(sqlite_rig, model):
    unpriced = sqlite_rig.judge(model)
    listed = sqlite_rig.judge(model, name="listed", provider={"model": "openai/gpt-4o-mini"})
    sqlite_rig.monitor(unpriced)
    sqlite_rig.monitor(listed, name="listed")
    sqlite_rig.settle(trace := a_run())
    costs = {item["monitor"]: item["cost_usd"] for item in sqlite_rig.scores(trace.id)["items"]}
    assert costs == {"health": None, "listed": pytest.approx((100 * 0.15 + 10 * 0.6) / 1e6)}
    assert sqlite_rig.get("/monitors/health")["usage"]["cost_usd"] is None


def test_a_second_monitor_a_late_span_and_a_rerun_pay_nothing(rig, model):
    model.script = lambda _: '{"score": 0.7, "explanation": "Fair."}'
    judge = priced_judge(rig, model)
    rig.monitor(judge)
    rig.monitor(judge | {"params": judge["params"] | {"threshold": 0.5}}, name="lenient")
    rig.settle(trace := a_run())
    assert [item["passed"] for item in rig.scores(trace.id)["items"]] == [False, True]

    rig.send(export([trace.span("audit", trace.spans[0])]))
    rig.wait()
    rig.api.post("/monitors/health/runs/1/rerun").raise_for_status()
    rig.wait(0)
    items = rig.scores(trace.id)["items"]
    assert [(item["revision"], item["cached"], item["cost_usd"]) for item in items] == [(2, True, 0)] * 2
    assert len(model.calls) == 1


def test_a_rerun_can_bypass_the_cache_and_its_verdict_then_stands(rig, model):
    rig.settle(trace := a_run(), a_run())
    rig.monitor(rig.judge(model), type="past")
    rig.wait(0)
    model.script = lambda _: "FAIL"
    for body in ({"bypass_cache": True}, None):
        rig.api.post("/monitors/health/runs/1/rerun", json=body).raise_for_status()
        rig.wait(0)
        assert (rig.scores(trace.id)["score"], len(model.calls)) == (0, 2)


@pytest.mark.parametrize("change", [{"temperature": 0.5}, {"max_tokens": 99}, {"model": "openai/other"}])
def test_another_model_or_parameter_is_another_question(sqlite_rig, model, change):
    judge = sqlite_rig.judge(model)
    sqlite_rig.monitor(judge, judge | {"name": "changed", "params": judge["params"] | change})
    sqlite_rig.settle(a_run())
    assert len(model.calls) == 2


@pytest.mark.parametrize("reply", ["Lovely weather.", Reply("PASS", "content_filter")])
def test_a_reply_with_no_verdict_is_not_remembered(sqlite_rig, model, reply):
    model.script = lambda _: reply if len(model.calls) == 1 else GOOD
    sqlite_rig.monitor(sqlite_rig.judge(model))
    sqlite_rig.settle(first := a_run())
    sqlite_rig.settle(second := a_run())
    assert [sqlite_rig.scores(trace.id)["score"] for trace in (first, second)] == [None, 1]


def test_the_default_budget_is_ten_dollars_however_many_calls_are_in_flight(rig, model):
    rig.monitor(priced_judge(rig, model))
    settle_together(rig, traces := some_runs(25))

    assert (figures(rig), len(model.calls)) == ((10, {"over_budget": 15}), 10)
    assert [rig.scores(trace.id)["state"] for trace in (traces[0], traces[-1])] == ["done", "done"]
    assert "daily_budget_usd of 10." in rig.scores(traces[0].id)["items"][0]["explanation"]
    assert rig.get("/monitors/health")["backlog"] == {"waiting": 0, "retrying": 0, "over_budget": 15}


def test_what_a_reservation_did_not_use_is_handed_back(rig, model):
    rig.monitor(rig.judge(model, provider={"price": A_DOLLAR_A_CALL}, max_tokens=40))
    settle_together(rig, some_runs(12))
    assert figures(rig) == (7, {"over_budget": 5})  # an eighth call could have cost 4 of the 3 that are left


def test_a_refused_call_takes_nothing_from_the_budget(sqlite_rig, model):
    model.script = lambda _: Refusal(500) if len(model.calls) < 3 else GOOD
    sqlite_rig.monitor(sqlite_rig.judge(model), daily_budget_calls=1)
    sqlite_rig.settle(a_run())
    for _ in range(2):
        sqlite_rig.wait(60)
    assert figures(sqlite_rig) == (1, {})


def test_new_traces_come_first_and_the_backlog_gets_what_the_day_leaves(rig, model):
    rig.monitor(rig.judge(model), daily_budget_calls=6)
    settle_together(rig, some_runs(14))
    assert figures(rig) == (6, {"over_budget": 8})

    rig.wait(17 * HOUR)  # an hour into the next day
    assert figures(rig) == (6, {"over_budget": 8})
    rig.wait(18 * HOUR)
    settle_together(rig, some_runs(4, rig.now))
    assert figures(rig) == (10, {"over_budget": 8})
    rig.wait(4.95 * HOUR)
    assert figures(rig) == (12, {"over_budget": 6})
    rig.wait(24 * HOUR)
    assert (figures(rig), len(model.calls)) == ((18, {}), 18)
    assert rig.get("/monitors/health/runs/1")["status"] == "succeeded"


def test_a_past_monitor_goes_on_at_midnight_and_a_raised_budget_at_once(rig, model):
    settle_together(rig, some_runs(9))
    rig.monitor(rig.judge(model), type="past", daily_budget_calls=3)
    rig.wait(0)
    rig.wait(16 * HOUR)
    assert figures(rig) == (6, {"over_budget": 3})
    rig.api.patch("/monitors/health", json={"daily_budget_calls": 100}).raise_for_status()
    rig.wait(0)
    assert (figures(rig), len(rig.get("/monitors/health/runs")["items"])) == ((9, {}), 1)


def test_a_dry_run_counts_traces_calls_and_dollars_and_does_nothing(rig, model):
    traces = some_runs(6)
    traces[0].llm(traces[0].spans[0], "And?", "More.")
    rig.settle(*traces, a_run(question=None, answer=None))
    rig.settle(a_run(), service="other")
    judge = priced_judge(rig, model, prompt="{llm_span.output}", level="llm")
    monitor = {"name": "m", "type": "past", "filter": {"service": "tutor"}, "daily_budget_usd": 3}
    monitor["evaluators"] = [{"evaluator": "run_success"}, judge]

    estimate = rig.api.post("/monitors", params={"dry_run": True}, json=monitor)

    assert estimate.status_code == 200
    wanted = {"traces": 7, "calls": 7, "cost_usd": 7, "days_of_budget": 3, "covers": "stored_traces", "per_day": None}
    assert estimate.json().items() >= wanted.items()
    assert (model.calls, rig.get("/monitors")["items"]) == ([], [])

    rig.create("/monitors", **monitor)
    rig.wait(0)
    rig.settle(a_run(answer="Too late for a past monitor."))
    assert rig.get("/monitors/m/estimate").items() >= {"calls": 4, "cached_calls": 3}.items()


def test_a_dry_run_of_a_future_monitor_goes_by_the_last_day(sqlite_rig, model):
    settle_together(sqlite_rig, some_runs(300, EPOCH - HOUR * SECOND) + some_runs(5, EPOCH - 30 * HOUR * SECOND))
    monitor = {"name": "m", "evaluators": [sqlite_rig.judge(model)]}
    estimate = sqlite_rig.api.post("/monitors?dry_run=true", json=monitor).json()
    assert estimate.items() >= {"covers": "one_day", "traces": 300, "calls": 300, "cost_usd": None}.items()


def test_calls_that_no_days_budget_could_cover_do_not_block_the_backlog(sqlite_rig, model):
    judge = sqlite_rig.judge(model, provider={"price": {"input": 1000, "output": 0}, "max_concurrency": 1})
    huge = [a_run(answer=f"{index} " + "word " * 5000, start=EPOCH + HOUR * SECOND) for index in range(3)]
    settle_together(sqlite_rig, some_runs(4) + huge)
    sqlite_rig.monitor(judge, type="past", daily_budget_usd=0.35)
    for _ in range(4):
        sqlite_rig.wait(24 * HOUR)
    assert figures(sqlite_rig) == (4, {"over_budget": 3})
    assert "Raise that" in sqlite_rig.scores(huge[0].id)["items"][0]["explanation"]


def test_cancelling_a_run_drops_its_backlog(rig, model):
    settle_together(rig, some_runs(5))
    rig.monitor(rig.judge(model), type="past", daily_budget_calls=2)
    rig.wait(0)
    assert rig.api.post("/monitors/health/runs/1/cancel").json()["status"] == "cancelled"
    rig.wait(24 * HOUR)
    assert len(model.calls) == 2


@pytest.mark.parametrize("edit", [{"sampling_rate": 1e-6}, {"filter": {"service": "other"}}])
def test_narrowing_a_monitor_stops_the_spending_on_what_it_no_longer_takes(rig, model, edit):
    rig.monitor(rig.judge(model))
    rig.send(export([span for trace in some_runs(5) for span in trace.spans]))
    rig.wait(judges=False)
    rig.api.patch("/monitors/health", json=edit).raise_for_status()
    rig.wait()
    assert model.calls == []
