import json
from random import Random

import pytest

from tests.support.model_server import Refusal
from tests.support.rig import IDLE_SECONDS
from tests.support.spans import EPOCH, SECOND, a_run
from tracegrade.monitors.calibration.kappa import kappa, kappa_interval

STRICT = "Strictly: is {trace.output} right?"


def verdict(passed):
    return json.dumps({"explanation": "It is so." if passed else "It is not.", "score": int(passed)})


def script(call):
    """The first rubric fails only a 7. The strict one also fails a 6, and by mistake "five"."""
    failing = ("It is 7", "It is 6", "It is five") if "Strictly" in call.prompt else ("It is 7",)
    if "It is hard" in call.prompt:
        return '{"score": null}'
    return Refusal(400) if "It is bad" in call.prompt else verdict(not any(text in call.prompt for text in failing))


def label(rig, trace, passed, evaluator="quality", **fields):
    return rig.create("/labels", evaluator=evaluator, trace_id=trace.id, passed=passed, **fields)


def labelled_traces(rig, model, **use):
    model.script = script
    price = {"price": {"input": 1, "output": 1}}
    rig.monitor(rig.judge(model, provider=price) | use, type="future", start="2027-01-01T00:00:00Z")
    answers = {"5": True, "five": True, "6": False, "7": False, "hard": True, "bad": False}
    traces = {answer: a_run(answer=f"It is {answer}.") for answer in answers}
    rig.settle(*traces.values())
    for answer, passed in answers.items():
        label(rig, traces[answer], passed, use.get("name", "quality"))
    return traces


def rerun(rig):
    run = rig.get("/monitors/health")["last_run"]
    rig.create(f"/monitors/health/runs/{run['id']}/rerun")
    rig.wait()


def matrices(rig, evaluator="quality"):
    reports = rig.get(f"/evaluators/{evaluator}/calibration")["reports"]
    return [(each["version"], each["model"], list(each["confusion"].values())) for each in reports]


def queue(rig, evaluator, **query):
    return rig.get(f"/evaluators/{evaluator}/review-queue", **query)["items"]


def test_kappa_is_cohens():
    assert [kappa(20, 5, 10, 15), kappa(5, 0, 0, 5), kappa(0, 5, 5, 0), kappa(9, 1, 0, 0)] == [0.4, 1, -1, 0]
    assert [kappa(9, 0, 0, 0), kappa(0, 0, 0, 0), kappa_interval(0, 0, 0, 9)] == [None] * 3


def test_perfect_agreement_on_few_labels_proves_little():
    (few, top), (many, _) = kappa_interval(3, 0, 0, 3), kappa_interval(100, 0, 0, 100)
    assert (few < 0.4, top, many > 0.95) == (True, 1, True)


@pytest.mark.parametrize(
    ("cells", "labels"), [((0.45, 0.05, 0.05, 0.45), 10), ((0.49, 0.01, 0.01, 0.49), 10), ((0.7, 0.1, 0.1, 0.1), 6)]
)
def test_the_interval_holds_the_true_kappa(cells, labels):
    random = Random(1)
    samples = [random.choices(range(4), cells, k=labels) for _ in range(300)]
    intervals = list(filter(None, (kappa_interval(*map(sample.count, range(4))) for sample in samples)))
    assert sum(low <= kappa(*cells) <= high for low, high in intervals) / len(intervals) >= 0.92


def test_a_report_outlives_new_versions_models_and_its_monitor(rig, model):
    traces = labelled_traces(rig, model, name="is it right")
    (report,) = rig.get("/evaluators/quality/calibration")["reports"]
    assert report.items() >= {"scored": 4, "skipped": 1, "errors": 1, "agreement": 0.75, "kappa": 0.5}.items()
    assert [each["label"]["trace_id"] for each in report["disagreements"]] == [traces["6"].id]

    rig.api.put("/evaluators/quality", json={"prompt": STRICT}).raise_for_status()
    rerun(rig)
    rig.api.put("/providers/quality", json={"model": "openai/other", "api_base": model.url}).raise_for_status()
    rerun(rig)
    expected = [(2, "openai/other", [1, 0, 1, 2]), (2, "openai/judge", [1, 0, 1, 2]), (1, "openai/judge", [2, 1, 0, 1])]
    assert matrices(rig) == expected
    rig.api.delete("/monitors/health").raise_for_status()
    assert matrices(rig) == expected

    label(rig, traces["6"], True, comment="Close\0enough.", author="an example")
    assert (matrices(rig)[2][2], len(rig.get("/labels")["items"])) == ([3, 0, 0, 1], 6)
    (mended,) = rig.get("/labels", author="an example", trace_id=traces["6"].id)["items"]
    assert rig.api.delete(f"/labels/{mended['id']}").status_code == 204
    assert (mended["comment"], matrices(rig)[2][2]) == ("Close\0enough.", [2, 0, 0, 1])


def test_a_name_that_is_given_to_another_evaluator_mixes_nothing(rig):
    rig.monitor({"evaluator": "step_success_rate", "name": "ok"})
    rig.settle(old := a_run(failing=["sumTool"]))
    rig.api.patch("/monitors/health", json={"evaluators": [{"evaluator": "run_success", "name": "ok"}]})
    rig.settle(new := a_run())
    assert [item["trace_id"] for item in queue(rig, "step_success_rate")] == [old.id]
    assert [item["trace_id"] for item in queue(rig, "run_success")] == [new.id]

    rig.monitor({"evaluator": "step_success_rate", "name": "ok"}, name="second")
    assert rig.api.post("/labels", json={"evaluator": "ok", "trace_id": old.id, "passed": True}).status_code == 422
    assert label(rig, old, False, "ok", monitor="health")["evaluator"] == "run_success"
    assert matrices(rig, "run_success") == []


def test_a_label_must_fit_the_trace_and_the_level(rig, model):
    rig.monitor(rig.judge(model, "Is it good?", "llm"))
    trace = a_run()
    second = trace.llm(trace.spans[0], "And 3 + 3?", "It is 6.").span_id.hex()
    rig.settle(trace)
    for wrong, field in [
        ({}, "span_id"),
        ({"span_id": trace.spans[0].span_id.hex()}, "span_id"),
        ({"span_id": second, "level": "agent"}, "level"),
        ({"evaluator": "qualty"}, "evaluator"),
        ({"evaluator": "helpfulness", "span_id": second}, "span_id"),
        ({"evaluator": "goal_completion"}, "trace_id"),
    ]:
        body = {"evaluator": "quality", "trace_id": trace.id, "passed": True} | wrong
        assert rig.api.post("/labels", json=body).json()["errors"][0]["field"] == field
    assert rig.api.post("/labels", json=body | {"trace_id": "a" * 32}).status_code == 404

    assert label(rig, trace, False, span_id=second)["target"] == "small-model"
    assert matrices(rig) == [(1, "openai/judge", [0, 1, 0, 0])]
    assert [item["span_id"] for item in queue(rig, "quality")] == [trace.spans[2].span_id.hex()]


def test_a_conversations_label_is_of_the_turns_that_it_had(rig, model):
    def a_turn(number, answer):
        return a_run(answer=answer, start=EPOCH + number * SECOND, attributes={"gen_ai.conversation.id": "chat-1"})

    model.script = script
    rig.monitor(rig.judge(model, "{session.turns}", "session"))
    rig.settle(first := a_turn(1, "It is 5."), second := a_turn(2, "It is 5."))
    assert label(rig, first, True)["trace_id"] == second.id
    rig.wait(IDLE_SECONDS)
    rig.settle(a_turn(3, "It is 7."))
    rig.wait(IDLE_SECONDS)
    assert (matrices(rig), queue(rig, "quality")) == ([(1, "openai/judge", [1, 0, 0, 0])], [])
    trial = rig.api.post("/evaluators/quality/try", json={"draft": {"prompt": "Strictly {session.turns}"}}).json()
    assert trial["draft"]["confusion"]["both_pass"] == 1

    rig.create("/labels", evaluator="quality", session_id="chat-1", passed=False)
    assert matrices(rig) == [(1, "openai/judge", [0, 0, 0, 1])]


def test_the_queue_is_balanced_spread_and_stable(rig):
    rig.monitor()
    rig.monitor(name="twin")
    starts = [EPOCH - day * 86400 * SECOND for day in range(1, 9)] + [EPOCH + n * SECOND for n in range(52)]
    traces = [a_run(start=start, failing=["sumTool"] if n % 10 == 0 else []) for n, start in enumerate(starts)]
    rig.settle(*traces, a_run(tools=[]))

    items = queue(rig, "step_success_rate", limit=10)
    ids = {item["trace_id"] for item in items}
    assert (len(ids), sum(item["passed"] for item in items), items[0]["output"]) == (10, 5, "It is 5.")
    assert len(ids & {trace.id for trace in traces[:8]}) >= 4
    assert queue(rig, "step_success_rate", limit=10) == items
    assert len(queue(rig, "step_success_rate", limit=200, since="2027-01-15T08:00:02Z")) == 50

    rig.create("/labels", evaluator="step_success_rate", trace_id=items[0]["trace_id"], passed=True)
    after = {item["trace_id"] for item in queue(rig, "step_success_rate", limit=10)}
    assert (items[0]["trace_id"] in after, len(after & ids) >= 8) == (False, True)
    assert len(queue(rig, "step_success_rate", limit=200, monitor="twin")) == 59


def test_a_draft_is_tried_beside_the_current_version_and_nothing_is_saved(rig, model):
    traces = labelled_traces(rig, model)
    stored = [rig.get(path) for path in ("/evaluators/quality/versions", "/monitors/health/scores", "/export")]
    body, model.calls = {"draft": {"prompt": STRICT}}, []
    estimate = rig.api.post("/evaluators/quality/try?dry_run=true", json=body).json()
    too_dear = rig.api.post("/evaluators/quality/try", json=body | {"budget_usd": 0.0001}).json()
    assert (estimate["labels"], estimate["calls"], too_dear["errors"][0]["field"]) == (6, 7, "budget_usd")
    assert model.calls == []

    trial = rig.api.post("/evaluators/quality/try", json=body).json()
    assert [list(trial[side]["confusion"].values()) for side in ("current", "draft")] == [[2, 1, 0, 1], [1, 0, 1, 2]]
    changed = [[each["label"]["trace_id"] for each in trial[kind]] for kind in ("fixed", "broken")]
    assert changed == [[traces["6"].id], [traces["five"].id]]
    assert (len(model.calls), trial["usage"]["cost_usd"]) == (7, pytest.approx(5 * 110e-6))
    assert [rig.get(path) for path in ("/evaluators/quality/versions", "/monitors/health/scores", "/export")] == stored
    assert len(matrices(rig)) == 1


def test_a_trial_needs_no_monitor_and_names_what_is_wrong(sqlite_rig, model):
    def tried(**body):
        return sqlite_rig.api.post("/evaluators/quality/try", json={"params": params} | body).json()

    model.script = script
    params = sqlite_rig.judge(model)["params"]
    assert tried()["status"] == 409
    sqlite_rig.settle(first := a_run(), last := a_run(answer="It is 6."))
    label(sqlite_rig, first, True)
    label(sqlite_rig, last, False)
    draft = {"prompt": "{how}: {trace.output}", "params": {"how": {}}}
    trial = tried(draft=draft, params=params | {"how": "Strictly"}, limit=1)
    assert (len(trial["fixed"]), trial["estimate"]["labels_left_out"], len(model.calls)) == (1, 1, 2)
    wrong = [{"prompt": "{trace.nope}"}, {"prompt": "Good?", "level": "llm"}, draft]
    assert [tried(draft=each)["errors"][0]["field"] for each in wrong] == ["draft.prompt", "draft.level", "params.how"]


def test_a_trial_stops_asking_a_judge_that_only_fails(sqlite_rig, model, monkeypatch):
    monkeypatch.setattr("tracegrade.monitors.calibration.trial._AT_ONCE", 2)
    monkeypatch.setattr("tracegrade.monitors.calibration.trial._ERRORS_THAT_STOP", 2)
    labelled_traces(sqlite_rig, model)
    model.script = lambda _: Refusal(400)
    trial = sqlite_rig.api.post("/evaluators/quality/try", json={"draft": {"prompt": STRICT}}).json()
    assert (trial["draft"]["errors"], trial["draft"]["not_evaluated"], trial["draft"]["kappa"]) == (2, 4, None)


def test_a_draft_is_previewed_without_being_saved(rig, model):
    params = rig.judge(model)["params"]
    rig.settle(trace := a_run())
    before = rig.get("/export")
    body = {"trace_id": trace.id, "params": params, "draft": {"name": "quality", "prompt": STRICT}}
    preview = rig.api.post("/evaluators/preview", json=body).json()
    assert ("Strictly" in preview["prompt"], preview["items"][0]["evaluator_version"]) == (True, 0)
    code = {"trace_id": trace.id, "draft": {"source": "def evaluate(trace):\n    return False"}}
    assert rig.api.post("/evaluators/preview", json=code).json()["items"][0]["passed"] is False
    assert rig.get("/export") == before
