import pytest

from tests.support.spans import a_run

SHORT = "def evaluate(trace, longest):\n    return len(trace.output) <= longest"


def edit(rig, name, **body):
    return rig.api.put(f"/evaluators/{name}", json=body)


def test_an_edit_makes_a_version_and_old_results_keep_theirs(rig):
    rig.create(
        "/evaluators", name="short", kind="code", source=SHORT, params={"longest": {"type": "integer", "default": 20}}
    )
    rig.monitor({"evaluator": "short"})
    rig.settle(before := a_run())
    tighter = {"source": SHORT, "params": {"longest": {"type": "integer", "default": 3}}}
    assert [edit(rig, "short", **tighter, description=text).json()["version"] for text in ("", "Brief.")] == [2, 2]
    rig.settle(after := a_run())

    results = [rig.scores(trace.id)["items"][0] for trace in (before, after)]
    assert [(each["evaluator_version"], each["params"]["longest"], each["score"]) for each in results] == [
        (1, 20, 1),
        (2, 3, 0),
    ]
    versions = rig.get("/evaluators/short/versions")["items"]
    assert [(each["version"], each["params"]["longest"]["default"]) for each in versions] == [(2, 3), (1, 20)]


def test_a_version_number_is_never_used_twice(sqlite_rig):
    sqlite_rig.create("/evaluators", name="mine", prompt="{trace.input}")
    sqlite_rig.api.delete("/evaluators/mine").raise_for_status()
    assert sqlite_rig.create("/evaluators", name="mine", prompt="{trace.output}")["version"] == 2


def test_a_crash_is_an_error_on_that_result_alone(rig):
    rig.create(
        "/evaluators",
        name="first",
        source="def evaluate(trace):\n    return trace.get_tool_calls()[0].name == 'sumTool'",
    )
    rig.monitor({"evaluator": "first"}, {"evaluator": "run_success"})
    rig.settle(good := a_run(), bad := a_run(tools=()))
    assert rig.scores(good.id)["score"] == 1
    rule, code = rig.scores(bad.id)["items"]
    assert (rule["score"], code["status"], code["reason"]) == (1, "error", "evaluator_failed")
    assert "line 2" in code["explanation"].lower()


def test_a_copy_of_a_built_in_judge_asks_the_same_and_can_be_edited(sqlite_rig, model):
    copy = sqlite_rig.create("/evaluators/groundedness/copy", name="mine")
    params = sqlite_rig.judge(model)["params"] | {"on_missing_context": "zero"}
    sqlite_rig.monitor(*({"evaluator": name, "params": params} for name in ("groundedness", "mine")))
    sqlite_rig.settle(trace := a_run(), bare := a_run(tools=()))
    assert [[item["score"] for item in sqlite_rig.scores(each.id)["items"]] for each in (trace, bare)] == [
        [1, 1],
        [0, 0],
    ]
    assert len(model.calls) == 1
    assert edit(sqlite_rig, "mine", prompt="Be harsh. " + copy["prompt"], needs="evidence").json()["version"] == 2
    assert "groundedness/copy" in edit(sqlite_rig, "groundedness", prompt="{trace.input}").json()["detail"]


def test_an_edit_that_would_break_a_monitor_is_refused(sqlite_rig):
    sqlite_rig.create("/evaluators", name="short", source=SHORT, params={"longest": {"type": "integer"}})
    sqlite_rig.monitor({"evaluator": "short", "params": {"longest": 5}})
    refusal = edit(sqlite_rig, "short", source="def evaluate(trace):\n    return 1").json()["detail"]
    assert "Monitor 'health' would break, at evaluators[0].params.longest" in refusal
    assert sqlite_rig.get("/evaluators/short")["version"] == 1


@pytest.mark.parametrize(
    ("body", "start"),
    [
        ({"kind": "code", "source": "def evaluate(trace):\n    return (1"}, "source: Line 2"),
        ({"kind": "code"}, "source: Give the Python source"),
        ({"kind": "code", "source": SHORT, "prompt": "x"}, "prompt: An evaluator of the kind code has no"),
        ({"kind": "llm_judge"}, "prompt: Write the rubric"),
        ({"prompt": "{trace.input}", "params": {"n": {"type": "integer", "default": "x"}}}, "params.n: The default"),
        ({"prompt": "{trace.input}", "params": {"a b": {}}}, "params.a b"),
        ({"prompt": "{trace.input}", "params": {"model": {}}}, "params.model"),
    ],
)
def test_a_bad_evaluator_is_refused_at_save(sqlite_rig, body, start):
    response = sqlite_rig.api.post("/evaluators", json={"name": "mine", **body})
    assert (response.status_code, response.json()["detail"][: len(start)]) == (422, start)


def test_an_evaluator_that_needs_a_test_case_is_refused_in_a_monitor(sqlite_rig):
    use = {"evaluator": "semantic_similarity", "params": {"model": "openai/judge"}}
    assert "only in a suite" in sqlite_rig.api.post("/monitors", json={"name": "m", "evaluators": [use]}).text


@pytest.mark.parametrize("body", ["prompt", "source"])
def test_a_body_over_the_limit_is_refused(sqlite_rig, body):
    (error,) = sqlite_rig.api.post("/evaluators", json={"name": "long", body: "#" * 50_001}).json()["errors"]
    assert error == {"field": body, "message": "String should have at most 50000 characters."}
