import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.monitors.test_costs import HOUR, settle_together
from tests.support.spans import a_run
from tracegrade.api.metrics import _Stored, exposition
from tracegrade.store.database import Database


def parsed(text):
    return {
        (sample.name.removeprefix("tracegrade_"), *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def assert_shows(rig, expected):
    found = parsed(rig.http.get("/metrics").text)
    assert {key: found.get(tuple(key.split())) for key in expected} == expected


def test_scores_and_alerts_are_shown_and_a_rescore_counts_once(rig):
    rig.monitor({"evaluator": "step_success_rate", "name": "steps"}, alerts=[{"below": 0.9, "min_samples": 1}])
    settle_together(rig, [a_run(), a_run(["sumTool", "x"], failing=["x"]), a_run(tools=[])])
    rig.create("/monitors/health/runs/1/rerun")
    rig.wait()
    results = {"results steps health scored": 2, "results steps health skipped": 1, "results steps health error": 0}
    recent = {"recent_pass_rate steps health": 0.5, "recent_mean_score steps health": 0.75}
    assert_shows(rig, results | recent | {"alerts_firing threshold": 1, "alerts_firing drift": 0, "database_up": 1})
    rig.wait(2 * HOUR)
    assert_shows(rig, results | dict.fromkeys(recent))


def test_a_trace_is_followed_through_the_queues(rig, model):
    rig.monitor(rig.judge(model, provider={"price": {"input": 1, "output": 1}}))
    rig.send(a_run().export())
    rig.now += 2 * 10**9
    assert_shows(rig, {"unread_traces": 1, "unread_lag_seconds": 2, "judge_calls_total health": 0})
    rig.wait(0)
    assert_shows(rig, {"unread_traces": 0, "unread_lag_seconds": 0, "open_traces": 1})
    rig.wait(8, ticks=False)
    assert_shows(rig, {"open_traces": 0, "monitor_lag_seconds health": 10})
    rig.wait(0, judges=False)
    rig.wait(30, judges=False)
    assert_shows(rig, {"pending_judgements health new": 1, "monitor_lag_seconds health": 30})
    rig.wait()
    usage = rig.get("/monitors/health/runs")["items"][0]["usage"]
    assert_shows(rig, {"pending_judgements health new": 0, "monitor_lag_seconds health": 0})
    assert_shows(rig, {"judge_calls_total health": 1, "provider_state quality ok": 1, "provider_state quality down": 0})
    assert_shows(rig, {"judge_cost_usd_total health": usage["cost_usd"]})
    assert_shows(rig, {"judge_tokens_total health input": usage["input_tokens"]})


def test_it_answers_without_the_database(tmp_path):
    database = Database(tmp_path / "gone.db")
    (tmp_path / "gone.db").unlink()
    (tmp_path / "gone.db").mkdir()
    found = parsed(exposition(database, 0).decode())
    assert (found["database_up",], ("open_traces",) in found) == (0, False)


def test_every_metric_is_in_the_manual(sqlite_rig):
    documented = re.findall(r"`(\w+?)(?:_total)?`", (Path(__file__).parents[2] / "docs/exports.md").read_text())
    names = {family.name.removeprefix("tracegrade_") for family in _Stored(sqlite_rig.database, 0).collect()}
    assert names - set(documented) == set()
