import shutil
from types import SimpleNamespace

import pytest

from tests.monitors.test_costs import HOUR, settle_together
from tests.support.model_server import GOOD, Refusal
from tests.support.spans import SECOND, a_run, export

RULE = {"metric": "pass_rate", "below": 0.8, "window_seconds": 600, "min_samples": 5}


def alerts(rig, **filters):
    return [
        (each["kind"], each["subject"], each["resolution"] or each["state"])
        for each in rig.get("/alerts", **filters)["items"]
    ]


def send_runs(rig, good=0, bad=0):
    traces = [
        a_run(failing=["sumTool"] * (n < bad), answer=f"{n < bad} {rig.now + n}", start=rig.now + n)
        for n in range(good + bad)
    ]
    settle_together(rig, traces)
    return traces


def test_a_threshold_fires_once_with_enough_samples_and_resolves(rig):
    rig.monitor(filter={"service": "tutor"}, alerts=[RULE])
    failed = send_runs(rig, bad=4)
    assert alerts(rig) == []
    send_runs(rig, good=1)
    rig.restart()
    send_runs(rig, good=3)

    (alert,) = rig.get("/alerts", state="firing", kind="threshold", service="tutor")["items"]
    assert alert["message"] == "step_success_rate: pass rate 50%, below 80%, in 8 scores over 10 minutes."
    assert set(alert["trace_ids"]) == {trace.id for trace in failed}
    rig.wait(HOUR)
    assert alerts(rig) == [("threshold", "step_success_rate", "firing")]  # silence is no recovery
    send_runs(rig, good=4, bad=1)
    assert (alerts(rig), alerts(rig, state="firing")) == ([("threshold", "step_success_rate", "recovered")], [])
    assert rig.get(f"/alerts/{alert['id']}")["resolved_at"] > alert["fired_at"]


@pytest.mark.parametrize(("seconds_later", "good"), [(0, 60), (600, 5)])
def test_a_rate_that_hovers_at_its_bar_does_not_flap(rig, seconds_later, good):
    def states():
        return [state for _, _, state in alerts(rig)]

    rig.monitor(alerts=[RULE])
    for _ in range(4):
        send_runs(rig, good=3, bad=1)
        send_runs(rig, good=3, bad=1)
        send_runs(rig, good=2)
    assert states() == ["firing", "recovered"]

    rig.wait(seconds_later)
    send_runs(rig, good=good - 1, bad=1)
    assert states() == ["recovered", "recovered"]


def test_a_rule_on_the_mean_ends_with_the_rule(sqlite_rig):
    sqlite_rig.monitor(alerts=[RULE | {"metric": "mean", "evaluator": "step_success_rate", "below": 0.5}])
    send_runs(sqlite_rig, good=2, bad=3)
    assert "mean 0.4, below 0.5" in sqlite_rig.get("/alerts")["items"][0]["message"]
    sqlite_rig.api.patch("/monitors/health", json={"alerts": []}).raise_for_status()
    sqlite_rig.wait()
    assert alerts(sqlite_rig) == [("threshold", "step_success_rate", "removed")]


def test_a_rule_must_name_one_of_the_monitors_evaluators(sqlite_rig):
    monitor = {"name": "m", "evaluators": ["run_success"], "alerts": [RULE | {"evaluator": "run_sucess"}]}
    assert "alerts[0].evaluator" in sqlite_rig.api.post("/monitors", json=monitor).json()["detail"]


@pytest.mark.parametrize(
    ("first", "then", "quality"), [({"good": 30}, {"bad": 5}, []), ({"bad": 5}, {"good": 5}, ["firing"])]
)
def test_a_judge_outage_has_its_own_alert_and_neither_fires_nor_resolves_a_quality_one(
    rig, model, first, then, quality
):
    model.script = lambda call: "FAIL" if "True" in call.prompt else "PASS"
    rig.monitor(rig.judge(model), alerts=[RULE])
    send_runs(rig, **first)
    rig.wait(300)
    send_runs(rig, **then)
    model.script = lambda _: Refusal(503)
    for _ in range(8):
        send_runs(rig, good=3)
        rig.wait(60)
    assert [state for _, _, state in alerts(rig, kind="threshold")] == quality
    assert alerts(rig, kind="judge_failing") == [("judge_failing", "quality", "firing")]

    model.script = lambda _: GOOD
    for _ in range(2):
        rig.wait(60)
    assert alerts(rig, kind="judge_failing") == [("judge_failing", "quality", "recovered")]


def test_a_judge_whose_replies_cannot_be_read_is_failing_too(sqlite_rig, model):
    model.script = lambda _: "Lovely weather."
    sqlite_rig.monitor(sqlite_rig.judge(model))
    send_runs(sqlite_rig, good=5)
    sqlite_rig.wait()
    assert "mostly judge_reply_unreadable" in sqlite_rig.get("/alerts")["items"][0]["message"]


def test_a_spent_budget_is_one_alert_until_the_backlog_is_judged(rig, model):
    rig.monitor(rig.judge(model), daily_budget_calls=1)
    send_runs(rig, good=9)
    rig.wait()
    assert alerts(rig) == [("budget_spent", "health", "firing")]
    rig.api.patch("/monitors/health", json={"daily_budget_calls": 100}).raise_for_status()
    rig.wait()
    assert alerts(rig) == [("budget_spent", "health", "recovered")]


def test_a_monitor_that_falls_behind_says_so(rig, model):
    rig.monitor(rig.judge(model))
    rig.send(a_run().export())
    for seconds, expected in ((6, []), (500, []), (200, [("monitor_behind", "health", "firing")])):
        rig.wait(seconds, judges=False)
        assert alerts(rig) == expected
    for _ in range(2):
        rig.wait()
    assert alerts(rig) == [("monitor_behind", "health", "recovered")]


def be_busy(rig, minutes=35):
    for _ in range(minutes // 5):
        rig.now += 300 * SECOND
        rig.send(export([span for n in range(10) for span in a_run(start=rig.now - (n * 30 + 1) * SECOND).spans]))
        rig.wait(0)


def test_a_busy_service_that_goes_quiet_is_noticed_but_not_every_evening(rig):
    rig.settle(a_run(), service="seldom")
    be_busy(rig)
    rig.wait(660)
    assert alerts(rig) == [("service_quiet", "tutor", "firing")]

    rig.wait(24 * HOUR - 660 - 40 * 60)
    be_busy(rig, 40)
    rig.wait(660)
    assert alerts(rig) == [("service_quiet", "tutor", "recovered")]


def test_time_that_the_server_was_down_is_not_quiet(sqlite_rig):
    be_busy(sqlite_rig)
    sqlite_rig.now += 660 * SECOND
    sqlite_rig.restart()
    sqlite_rig.wait(60)
    assert alerts(sqlite_rig) == []


def test_a_nearly_full_disk_fires_and_does_not_flap(sqlite_rig, monkeypatch):
    for gibibytes, state in ((1, "firing"), (5.5, "firing"), (20, "recovered")):
        usage = SimpleNamespace(total=200 * 2**30, free=gibibytes * 2**30)
        monkeypatch.setattr(shutil, "disk_usage", lambda _, usage=usage: usage)
        sqlite_rig.wait()
        assert alerts(sqlite_rig) == [("disk_full", "disk", state)]


@pytest.mark.parametrize(("takes", "rests"), [(0, 2), (0.5, 10), (5, 30)])
def test_slow_checks_are_made_less_often(sqlite_rig, monkeypatch, takes, rests):
    rig, checked_at = sqlite_rig, []

    def slow_check(_database, now):
        checked_at.append(now)
        rig.now += int(takes * SECOND)

    monkeypatch.setattr("tracegrade.monitors.worker.check_thresholds", slow_check)
    while len(checked_at) < 2:
        rig.worker.do_chores()
        rig.now += SECOND
    assert checked_at[1] - checked_at[0] == (takes + rests) * SECOND
