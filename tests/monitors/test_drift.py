"""Drift from OTLP to the alert."""

import json

import pytest

from tests.support.model_server import GOOD, Refusal
from tests.support.spans import SECOND, TraceBuilder, export, said
from tracegrade.collector.otlp.http import ORIGIN_HEADER
from tracegrade.collector.replays import register_replays
from tracegrade.monitors.drift.watch import DriftWatch

COVERAGE = {"evaluator": "tool_coverage", "params": {"required_tools": ["refund_policy"]}}


def turn(rig, tools=(), prompt="Check the policy.", session=None, llm=None, answer="Done.", llm_error=None):
    rig.now += SECOND // 100
    trace = TraceBuilder(rig.now)
    agent = trace.agent(attributes={"gen_ai.conversation.id": session})
    for name in tools:
        trace.tool(name, agent, {"order": 1}, "ok")
    trace.llm(agent, "Refund?", answer, (500 * len(tools) + 100, 10), [said("system", prompt)], llm, error=llm_error)
    return trace


def send(rig, traces, version=None, service="support", judges=False):
    rig.send(export([span for trace in traces for span in trace.spans], service, {"service.version": version}))
    rig.wait(judges=judges)
    rig.wait(judges=False)
    return [trace.id for trace in traces]


def healthy(rig, count=60, **fields):
    return [turn(rig, ["refund_policy"] * (number % 4 > 0), **fields) for number in range(count)]


def broken(rig, count=40, **fields):
    return [turn(rig, **fields) for _ in range(count)]


def alerts(rig):
    return rig.get("/alerts", kind="drift")["items"]


def states(rig):
    return [(alert["subject"], alert["resolution"] or "firing") for alert in alerts(rig)]


def test_a_release_that_drops_a_tool_is_one_alert_until_it_is_rolled_back(rig):
    rig.monitor(COVERAGE)
    old = send(rig, healthy(rig), "1.4")
    rig.wait(30 * 86400)
    new = send(rig, broken(rig, prompt="Be quick.\0"), "1.5")

    (alert,) = alerts(rig)
    details = alert["details"]
    assert alert["message"] == (
        "refund_policy: called in 75% of runs on 1.4, 0% of 40 runs on 1.5. The system prompt changed."
    )
    assert (alert["service"], alert["subject"], alert["state"]) == ("support", "refund_policy", "firing")
    assert details["before"] == {"versions": ["1.4"], "trace_ids": old[:-4:-1]}
    assert (details["after"]["versions"], len(set(new) & set(details["after"]["trace_ids"]))) == (["1.5"], 3)
    assert alert["trace_ids"] == details["after"]["trace_ids"] + details["before"]["trace_ids"]
    assert [(each["subject"], each["alerting"], each["after"]["value"]) for each in details["signals"]] == [
        ("refund_policy", True, 0),
        ("tool_coverage", True, 0),
        ("tokens", False, 110),
    ]
    assert [cause["changed"] for cause in details["causes"].values()] == [True, False, None]

    rig.restart()
    send(rig, broken(rig), "1.5")
    assert [(each["id"], "0% of 80 runs" in each["message"]) for each in alerts(rig)] == [(alert["id"], True)]
    send(rig, healthy(rig), "1.4")
    assert states(rig) == [("refund_policy", "recovered")]
    assert rig.api.post(f"/alerts/{alert['id']}/accept").status_code == 409


@pytest.mark.parametrize("versions", [("1.4", "1.5"), (None, None)])
def test_an_accepted_change_is_the_new_normal(rig, versions):
    send(rig, healthy(rig), versions[0])
    send(rig, broken(rig), versions[1])
    (alert,) = alerts(rig)

    assert [rig.api.post(f"/alerts/{alert['id']}/accept").json()["resolution"] for _ in range(2)] == ["accepted"] * 2
    rig.restart()
    send(rig, broken(rig), versions[1])
    assert states(rig) == [("refund_policy", "accepted")]
    assert rig.api.post("/alerts/999/accept").status_code == 404


def test_two_workers_make_one_alert_of_a_baseline_and_a_change_that_settled_together(rig):
    traces = healthy(rig) + broken(rig)
    rig.send(export([span for trace in traces for span in trace.spans]))
    rig.now += 10 * SECOND
    rig.worker.step(list)
    other = DriftWatch(rig.database, rig.loader, 6, rig.clock)
    other.step()
    rig.wait()
    while other.step():
        pass

    assert [alert["message"] for alert in alerts(rig)] == [
        "refund_policy: called in 75% of runs before 2027-01-15 08:00 UTC, 0% of 40 runs since."
    ]


def test_only_whole_live_runs_count_and_each_once(sqlite_rig):
    rig = sqlite_rig
    send(rig, healthy(rig))
    checks, halves, replays, few = [TraceBuilder(rig.now) for _ in range(40)], broken(rig), broken(rig), broken(rig, 15)
    for trace in checks:
        trace.span("GET /health")
    for trace in halves:
        trace.llm(trace.spans.pop(0), "And?", "Yes.")
    with rig.database.write() as connection:
        register_replays(connection, [trace.id for trace in replays], [], rig.now)
    imported = export([span for trace in broken(rig) for span in trace.spans], "support")
    headers = {"content-type": "application/x-protobuf", ORIGIN_HEADER: "import"}
    assert rig.http.post("/v1/traces", content=imported, headers=headers).status_code == 200
    send(rig, checks + halves + replays + few)
    for _ in range(3):
        for trace in few:
            trace.span("late", trace.spans[0])
        send(rig, few)
    rig.wait(60)
    assert alerts(rig) == []

    send(rig, broken(rig, 25))
    assert "0% of 40 runs" in alerts(rig)[0]["message"]


def test_a_failing_model_is_not_a_vanished_tool(sqlite_rig):
    send(sqlite_rig, healthy(sqlite_rig))
    send(sqlite_rig, broken(sqlite_rig, answer=None, llm_error="401"))
    (alert,) = alerts(sqlite_rig)
    assert [each["signal"] for each in alert["details"]["signals"]] == ["failure_rate"]


def test_tool_calls_that_are_not_captured_have_not_vanished(sqlite_rig):
    send(sqlite_rig, healthy(sqlite_rig))
    send(sqlite_rig, broken(sqlite_rig, answer=None, llm={"gen_ai.response.finish_reasons": ["tool_calls"]}))
    assert alerts(sqlite_rig) == []


def test_turns_are_compared_with_the_same_turns_of_other_conversations(rig):
    def each_says(names, tools=(), service="support"):
        send(rig, [turn(rig, tools, session=f"chat {name}") for name in names], service=service)

    each_says(range(20), service="another")
    each_says(range(40))
    each_says(range(40), ["refund_policy"])
    each_says(range(40, 80))
    each_says([0] * 60, ["search"])
    assert alerts(rig) == []
    each_says(range(40, 80))
    assert states(rig) == [("refund_policy", "firing")]


def test_a_date_or_a_name_in_the_prompt_is_no_change_but_a_model_and_offered_tools_are(sqlite_rig):
    def side(day, tools, model):
        offered = json.dumps([{"type": "function", "name": name} for name in ("search", *tools)])
        facts = {"gen_ai.request.model": model, "gen_ai.tool.definitions": offered}
        names = [f"user-{day[0]}{number}" for number in range(30)]
        return [turn(sqlite_rig, tools, f"Today is {day}. You serve {name} well.", llm=facts) for name in names]

    send(sqlite_rig, side("Tuesday, 12 January 2027 (2027-01-12T09:30:00Z)", ["refund_policy"], "large"), "1")
    send(sqlite_rig, side("Monday, 1 February 2027 (2027-02-01T17:05:10Z)", [], "small"), "2")

    (alert,) = alerts(sqlite_rig)
    assert alert["message"].endswith("on 2. The model and the offered tools changed.")
    assert alert["details"]["causes"]["model"] == {"changed": True, "before": "large", "after": "small"}


def test_an_edited_evaluator_starts_a_new_baseline_and_takes_its_alert_with_it(sqlite_rig):
    rig = sqlite_rig

    def require(tool):
        uses = [{"evaluator": "tool_coverage", "params": {"required_tools": [tool]}}]
        rig.api.patch("/monitors/health", json={"evaluators": uses}).raise_for_status()

    rig.monitor(COVERAGE)
    send(rig, healthy(rig))
    require("another")
    send(rig, healthy(rig))
    assert alerts(rig) == []

    rig.monitor({"evaluator": "length_compliance", "params": {"max_length": 20}}, name="brevity")
    send(rig, healthy(rig))
    send(rig, healthy(rig, answer="A very long answer, and then some more."))
    assert [(alert["subject"], alert["monitor"]) for alert in alerts(rig)] == [("length_compliance", "brevity")]
    rig.api.delete("/monitors/brevity")
    rig.wait(60)
    assert states(rig) == [("length_compliance", "removed")]


def test_a_judges_outage_or_new_model_is_no_drift_but_its_late_verdicts_are(sqlite_rig, model):
    rig = sqlite_rig

    def judged(reply):
        model.script = lambda _call: reply
        send(rig, [turn(rig, answer=f"Answer {rig.now}") for _ in range(21)], judges=True)

    bad = '{"explanation": "Wrong.", "score": 0}'
    rig.monitor(rig.judge(model))
    judged(GOOD)
    rig.api.put("/providers/quality", json={"model": "openai/other", "api_base": model.url}).raise_for_status()
    rig.wait()
    judged(bad)
    assert alerts(rig) == []

    rig.api.put("/providers/quality", json={"model": "openai/third", "api_base": model.url}).raise_for_status()
    rig.wait()
    judged(GOOD)
    judged(bad)
    assert states(rig) == [("quality", "firing")]
    judged(Refusal(503))
    assert states(rig) == [("quality", "firing")]


def test_another_evaluator_under_the_same_name_starts_a_new_baseline(sqlite_rig, model):
    rig = sqlite_rig
    model.script = lambda call: "FAIL" if "perfect" in call.prompt else "PASS"
    lenient = rig.judge(model)
    rig.create("/evaluators", name="harsh", kind="llm_judge", level="trace", prompt="Is {trace.output} perfect?")
    rig.monitor(lenient)
    send(rig, broken(rig, 25), judges=True)
    harsh = lenient | {"evaluator": "harsh", "name": "quality"}
    rig.api.patch("/monitors/health", json={"evaluators": [harsh]}).raise_for_status()
    send(rig, broken(rig, 25), judges=True)
    assert rig.get("/monitors/health/summary")["evaluators"][0]["pass_rate"] == 0.5
    assert alerts(rig) == []


def test_feedback_is_watched_like_an_evaluator(sqlite_rig):
    ids = send(sqlite_rig, healthy(sqlite_rig))
    votes = [{"trace_id": each, "name": "thumbs", "value": number < 35} for number, each in enumerate(ids)]
    sqlite_rig.api.post("/feedback/batch", json={"items": votes}).raise_for_status()
    sqlite_rig.wait()
    assert [(alert["subject"], alert["message"][:30]) for alert in alerts(sqlite_rig)] == [
        ("thumbs", "thumbs: passed in 100% of runs")
    ]
