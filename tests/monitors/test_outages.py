import threading
from collections import Counter
from contextlib import closing
from itertools import pairwise

import pytest

from tests.monitors.test_costs import figures, settle_together, some_runs
from tests.support.model_server import GOOD, Refusal, Reply
from tests.support.rig import Rig
from tests.support.server import Server, eventually
from tests.support.spans import SECOND, a_run, export
from tracegrade.evaluators.judge.client import Completion
from tracegrade.evaluators.outcomes import Failure, Usage
from tracegrade.monitors.judging.ledger import Call, EndedCall, Payer, record_ends
from tracegrade.monitors.monitor import monitor_named
from tracegrade.monitors.provider_health import Health
from tracegrade.monitors.spending import Charge


def health(rig):
    return rig.get("/monitors/health")["providers"][0]


def test_a_ten_minute_outage_ends_with_every_trace_scored_and_none_paid_for_twice(rig, model):
    paid, ends_at = Counter(), rig.now + 600 * SECOND
    model.script = lambda call: Refusal(503) if rig.now < ends_at else paid.update([call.prompt]) or GOOD
    rig.monitor(rig.judge(model, provider={"max_concurrency": 2}))
    traces = []
    while rig.now < ends_at - 20 * SECOND:
        settle_together(rig, latest := some_runs(5, rig.now))
        rig.wait(9)
        traces += latest
        assert rig.scores(latest[0].id)["state"] == "done"
    assert figures(rig) == (0, {"judge_unreachable": len(traces)})
    assert (health(rig)["state"], health(rig)["reason"]) == ("down", "judge_unreachable")
    assert len(model.calls) < 25 < len(traces) / 7

    for _ in range(4):
        rig.wait(20)
    assert (figures(rig), health(rig)["state"]) == ((len(traces), {}), "ok")
    assert list(paid.values()) == [1] * len(traces)
    assert rig.get("/monitors/health")["usage"]["calls"] == len(traces)
    assert {run["status"] for run in rig.get("/monitors/health/runs")["items"]} == {"succeeded"}


def test_a_refused_key_stops_the_calls_at_once_and_a_test_that_works_resumes_them(rig, model):
    model.script = lambda _: Refusal(401, "Incorrect API key provided")
    rig.monitor(rig.judge(model, provider={"max_concurrency": 1}))
    settle_together(rig, some_runs(20))
    assert (figures(rig), len(model.calls)) == ((0, {"judge_rejected": 20}), 1)
    assert "Incorrect API key" in health(rig)["explanation"]
    assert rig.get("/providers/quality")["health"] == health(rig)
    assert rig.get("/monitors/health")["backlog"]["retrying"] == 20

    trial = rig.api.post("/providers/quality/test").json()
    assert (trial["ok"], trial["reason"]) == (False, "judge_rejected")
    model.script = lambda _: GOOD
    assert rig.api.post("/providers/quality/test").json()["ok"]
    rig.wait(0)
    assert figures(rig) == (20, {})


def test_traces_that_always_fail_do_not_keep_the_others_from_being_judged(sqlite_rig, model):
    model.script = lambda call: Refusal(500) if "poison" in call.prompt else GOOD
    sqlite_rig.monitor(sqlite_rig.judge(model, provider={"max_concurrency": 1}))
    poison = [a_run(answer=f"poison {index}", start=sqlite_rig.now + 99 * SECOND) for index in range(7)]
    settle_together(sqlite_rig, poison + some_runs(3))
    for _ in range(5):
        sqlite_rig.wait(60)
    sqlite_rig.settle(a_run(answer="later"))
    assert figures(sqlite_rig) == (4, {"judge_unreachable": 7})


def call_times(rig, model, answer=lambda: GOOD):
    times = []
    model.script = lambda _: times.append(rig.now / SECOND) or answer()
    return times


def test_retry_after_holds_back_every_call_to_the_provider(rig, model):
    times = call_times(rig, model, lambda: Refusal(429, headers={"retry-after": "20"}) if len(times) == 1 else GOOD)
    rig.monitor(rig.judge(model, provider={"max_concurrency": 1}))
    settle_together(rig, some_runs(3))
    rig.wait(5)
    assert figures(rig) == (3, {})
    assert times[1] - times[0] == 20


def test_a_long_retry_after_is_an_error_until_it_has_passed(sqlite_rig, model):
    model.script = lambda _: Refusal(429, headers={"retry-after": "900"}) if len(model.calls) == 1 else GOOD
    sqlite_rig.monitor(sqlite_rig.judge(model, provider={"max_concurrency": 1}, max_retries=2))
    settle_together(sqlite_rig, some_runs(3))
    sqlite_rig.wait(800)
    assert (figures(sqlite_rig), len(model.calls)) == ((0, {"judge_unreachable": 3}), 1)
    sqlite_rig.wait(100)
    assert figures(sqlite_rig) == (3, {})


@pytest.mark.parametrize(("limits", "gap"), [({"requests_per_minute": 6}, 10), ({"tokens_per_minute": 3000}, 20)])
def test_calls_keep_to_the_providers_limits_across_monitors(rig, model, limits, gap):
    times = call_times(rig, model)
    judge = rig.judge(model, provider={"max_concurrency": 1, **limits}, max_tokens=1000)
    rig.monitor(judge)
    rig.monitor(judge | {"params": judge["params"] | {"temperature": 1}}, name="second")
    settle_together(rig, some_runs(2))
    assert len(times) == 4
    assert all(gap <= later - earlier < 1.3 * gap for earlier, later in pairwise(times))


def test_a_pause_withdraws_the_calls_that_were_waiting_their_turn(tmp_path, model):
    with Server(tmp_path) as server:
        server.create("/providers", name="slow", model="openai/judge", api_base=model.url, requests_per_minute=1)
        judge = {"evaluator": "clarity", "params": {"provider": "slow"}}
        server.create("/monitors", name="health", interval_seconds=1, evaluators=[judge])
        server.send(export([span for trace in some_runs(4) for span in trace.spans]))
        eventually(lambda: figures(server) == (1, {}))
        server.api.post("/monitors/health/pause").raise_for_status()
        eventually(lambda: server.get("/monitors/health")["budget"]["used_calls"] == 1)

        server.api.put("/providers/slow", json={"model": "openai/judge", "api_base": model.url}).raise_for_status()
        server.api.post("/monitors/health/resume").raise_for_status()
        eventually(lambda: figures(server) == (4, {}), 30)
    assert len(model.calls) == 4


def test_one_users_endless_loop_holds_up_neither_rules_nor_other_code(tmp_path):
    with Server(tmp_path) as server:
        server.create("/evaluators", name="loop", source="def evaluate(trace):\n    while True:\n        pass")
        server.create("/evaluators", name="short", source="def evaluate(trace):\n    return len(trace.output) < 99")
        for name in ("loop", "short", "run_success"):
            server.create("/monitors", name=name, interval_seconds=1, evaluators=[{"evaluator": name}])
        server.send(export([span for trace in some_runs(200) for span in trace.spans]))
        eventually(lambda: figures(server, "short") == figures(server, "run_success") == (200, {}))
        assert eventually(lambda: figures(server, "loop")[1])["timeout"] < 200


def test_one_monitors_wrong_model_does_not_rest_the_provider_for_the_others(rig, model):
    model.script = lambda call: Refusal(404, "No such model") if call.body["model"] == "typo" else GOOD
    judge = rig.judge(model)
    rig.monitor(judge | {"params": judge["params"] | {"model": "openai/typo"}}, name="mistyped")
    rig.monitor(judge)
    for trace in some_runs(4):
        rig.settle(trace)
    assert (figures(rig), health(rig)["state"]) == ((4, {}), "ok")
    assert rig.get("/monitors/mistyped")["providers"][0]["state"] == "down"


@pytest.mark.parametrize("reply", ["No verdict here.", Reply("", "content_filter")])
def test_a_final_error_is_not_paid_for_again_while_another_target_is_retried(sqlite_rig, model, reply):
    model.script = lambda call: reply if "first" in call.prompt else Refusal(500)
    sqlite_rig.monitor(sqlite_rig.judge(model, "{llm_span.output}", "llm"))
    (trace := a_run(answer="first")).llm(trace.spans[0], "And?", "second")
    sqlite_rig.settle(trace)
    for _ in range(3):
        sqlite_rig.wait(60)
    assert Counter("first" in call.prompt for call in model.calls) == {True: 1, False: 4}


def test_a_call_that_keeps_timing_out_is_tried_ever_less_often(sqlite_rig, model):
    release = threading.Event()
    model.script = lambda _: release.wait(60) and GOOD
    sqlite_rig.monitor(sqlite_rig.judge(model, timeout_seconds=0.05))
    sqlite_rig.settle(a_run())
    for _ in range(20):
        sqlite_rig.wait(60)
    release.set()
    assert sqlite_rig.get("/monitors/health")["budget"]["used_calls"] == 5


def test_a_provider_that_works_between_its_rate_limits_is_never_down():
    limited, state = Failure("judge_unreachable", "Slow down.", can_pass=True, retry_after=1), Health("p")
    for second in range(1, 200):
        state = state.after(limited, True, second * SECOND).after(None, False, second * SECOND)
        assert (state.view().state, state.wait_until) == ("ok", (second + 1) * SECOND)


def test_the_call_that_ends_a_rest_waits_for_no_other_monitor(new_postgres_database, runner, model):
    """Another worker may hold that monitor while it waits for the provider's row."""
    with closing(Rig(new_postgres_database(), runner)) as rig:
        judge = rig.judge(model)
        for name in ("health", "other"):
            rig.monitor(judge, name=name)
        call = Call(Payer(rig.every_monitor()[0], 1, 1, False, False), "quality", b"key", Charge())
        refused = EndedCall(call, 0, Failure("judge_rejected", "No.", can_pass=True), counts_against_provider=True)
        with rig.database.write() as connection:
            assert record_ends(connection, [refused], rig.now) == [False]
        assert health(rig)["state"] == "down"

        with rig.database.write() as another_worker:
            monitor_named(another_worker, "other", lock=True)
            with rig.database.write() as connection:
                assert record_ends(connection, [EndedCall(call, 0, Completion(GOOD, Usage()))], rig.now) == [True]
        assert health(rig)["state"] == "ok"
