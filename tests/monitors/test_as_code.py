from copy import deepcopy

import pytest

from tests.support.spans import a_run

PROVIDER = {"name": "judge", "model": "openai/gpt-4o-mini", "api_key": "sk-one", "headers": {"X-Team": "t-one"}}
EVALUATOR = {"name": "right", "prompt": "Is {trace.output} right?"}
MONITOR = {
    "name": "history",
    "type": "past",
    "start": "2020-01-01T02:00:00+02:00",
    "evaluators": [{"evaluator": "step_success_rate"}, {"evaluator": "right", "params": {"provider": "judge"}}],
}


def configuration(provider=(), evaluator=(), monitor=(), params=()):
    monitor = deepcopy(MONITOR) | dict(monitor)
    monitor["evaluators"][-1]["params"] |= dict(params)
    return {
        "providers": [PROVIDER | dict(provider)],
        "evaluators": [EVALUATOR | dict(evaluator)],
        "monitors": [monitor],
    }


def apply(rig, body, **query):
    return rig.api.post("/apply", json=body, params=query).raise_for_status().json()["changes"]


def outcomes(rig, body):
    return [change["fields"] or change["action"] for change in apply(rig, body)]


def refusal(rig, body):
    response = rig.api.post("/apply", json=body)
    assert response.status_code == 422
    return response.json()["detail"]


def stored_rows(rig):
    with rig.database.read() as connection:
        tables = ("providers", "custom_evaluators", "evaluator_versions", "monitors", "runs")
        return [row for table in tables for row in connection.exec_driver_sql(f"SELECT * FROM {table}")]


def test_applying_again_touches_nothing(rig):
    assert outcomes(rig, configuration()) == ["created"] * 3
    before = stored_rows(rig)
    spelt_out = configuration({"max_concurrency": 8}, {"level": "trace"}, {"start": "2020-01-01T00:00:00Z"})
    for same in (configuration(), spelt_out, configuration(params={"threshold": 0.8}), rig.get("/export")):
        assert outcomes(rig, same) == ["unchanged"] * 3
    assert stored_rows(rig) == before


def test_what_is_left_out_returns_to_its_default_but_secrets_stay(sqlite_rig):
    apply(sqlite_rig, configuration({"max_concurrency": 2}, {"description": "Old."}, {"sampling_rate": 0.5}))
    bare = configuration() | {"providers": [{"name": "judge", "model": PROVIDER["model"]}]}
    assert outcomes(sqlite_rig, bare) == [["max_concurrency"], ["description"], ["sampling_rate"]]
    assert outcomes(sqlite_rig, configuration()) == ["unchanged"] * 3
    assert outcomes(sqlite_rig, configuration({"api_key": "sk-two", "headers": {}}))[0] == ["api_key", "headers"]
    bare["providers"][0]["api_base"] = "http://127.0.0.1:9/v1"
    assert refusal(sqlite_rig, bare).startswith("providers[0].api_key: A stored secret is never sent")


@pytest.mark.parametrize(
    ("section", "whole"),
    [
        ("evaluators", configuration(evaluator={"params": {"tone": {}}}, params={"tone": "dry"})),
        ("evaluators", configuration(evaluator={"level": "llm", "prompt": "Is {llm_span.output} right?"})),
        ("providers", configuration({"model": "anthropic/large"}, params={"model": "anthropic/small"})),
    ],
)
def test_an_edit_that_is_valid_only_as_a_whole(sqlite_rig, section, whole):
    apply(sqlite_rig, configuration(params={"model": "openai/gpt-4o"}))
    assert "'history'" in refusal(sqlite_rig, {section: whole[section]})
    assert outcomes(sqlite_rig, whole)[2] == ["evaluators"]
    assert outcomes(sqlite_rig, whole) == ["unchanged"] * 3


def test_a_monitor_in_the_file_must_still_fit_its_edited_evaluator(sqlite_rig):
    apply(sqlite_rig, configuration())
    detail = refusal(sqlite_rig, configuration(evaluator={"params": {"tone": {}}}))
    assert detail == "monitors[0].evaluators[1].params.tone: This field is required."


def test_one_fault_undoes_everything(rig):
    faults = {
        "monitors[0].evaluators[1].params.provider": configuration(params={"provider": "jugde"}),
        "monitors[1].name": configuration() | {"monitors": [MONITOR, MONITOR]},
        "evaluators[0].name": configuration(evaluator={"name": "accuracy"}),
        "providers[0].aws_region": configuration({"aws_region": "us-east-1"}),
    }
    for field, body in faults.items():
        assert refusal(rig, body).startswith(f"{field}: ")
    assert stored_rows(rig) == []


def test_a_dry_run_stores_nothing_and_estimates_what_would_run(rig):
    rig.settle(a_run(), a_run())
    estimate = apply(rig, configuration(), dry_run=True)[2]["estimate"]
    assert (estimate["traces"], estimate["calls"], stored_rows(rig)) == (2, 2, [])
    apply(rig, configuration())
    described = apply(rig, configuration(monitor={"description": "New."}), dry_run=True)[2]
    stricter = apply(rig, configuration(params={"threshold": 0.9}), dry_run=True)[2]
    assert (described["starts_run"], described["estimate"]) == (False, None)
    assert (stricter["starts_run"], stricter["estimate"]["calls"]) == (True, 2)


def test_an_export_has_no_defaults_or_secrets_and_keeps_a_pinned_param(sqlite_rig):
    wanted = configuration(evaluator={"params": {"tone": {"default": "dry"}}}, params={"tone": "dry"})
    apply(sqlite_rig, wanted)
    assert sqlite_rig.get("/export") == wanted | {
        "providers": [{"name": "judge", "model": "openai/gpt-4o-mini"}],
        "left_out": {"secrets": {"judge": ["api_key", "headers.X-Team"]}, "paused": []},
    }
