import pytest

RULE = {"evaluator": "step_success_rate"}
PROVIDER = {"name": "judge", "model": "openai/m", "api_base": "http://127.0.0.1:9/v1", "api_key": "sk-very-secret"}


def refusal(response, status=422):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert "very-secret" not in response.text
    return response.json()["detail"]


@pytest.mark.parametrize(
    ("fields", "detail"),
    [
        ({"name": "a/b"}, "name: Use letters, digits"),
        ({"type": "soon"}, "type: Input should be 'future', 'past' or 'feedback'."),
        ({"interval_seconds": 0}, "interval_seconds: Input should be greater than or equal to 1."),
        ({"interval": 5}, "interval: There is no such field. Did you mean 'interval_seconds'?"),
        ({"sampling_rate": 0}, "sampling_rate: Input should be greater than 0."),
        ({"start": "yesterday"}, "start: Give an RFC 3339 time"),
        ({"start": "2027-02-01T00:00:00Z", "end": "2027-01-01T00:00:00Z"}, "end: Give an end that is after"),
        ({"filter": {"servce": "a"}}, "filter.servce: There is no such field. Did you mean 'service'?"),
        ({"evaluators": []}, "evaluators: List should have at least 1 item"),
        ({"evaluators": [{"evaluator": "tool_covrage"}]}, "evaluators[0].evaluator: There is no evaluator named"),
        ({"evaluators": [RULE, RULE]}, "evaluators[1].name: Two evaluators are called"),
        ({"evaluators": [RULE | {"level": "llm"}]}, "evaluators[0].level: 'step_success_rate' runs at the level"),
        ({"evaluators": [RULE | {"level": "trace", "agents": ["a"]}]}, "evaluators[0].agents: This needs the agent"),
        ({"evaluators": [RULE | {"parms": {}}]}, "evaluators[0].parms: There is no such field. Did you mean 'params'?"),
        ({"evaluators": [RULE | {"params": {"min_success_rate": 2}}]}, "evaluators[0].params.min_success_rate: "),
        ({"evaluators": [RULE | {"params": {"self": 2}}]}, "evaluators[0].params.self: There is no such field."),
        ({"evaluators": [{"evaluator": "tool_coverage"}]}, "evaluators[0].params.required_tools: Name at least one"),
        (
            {"evaluators": [{"evaluator": "tool_coverage", "params": {"required_tool": ["a"]}}]},
            "evaluators[0].params.required_tool: There is no such field. Did you mean 'required_tools'?",
        ),
        ({"evaluators": [{"evaluator": "quality"}]}, "evaluators[0].params.provider: A judge needs a provider"),
        (
            {"evaluators": [{"evaluator": "quality", "params": {"provider": "x"}}]},
            "evaluators[0].params.provider: There",
        ),
    ],
)
def test_a_bad_monitor_is_refused_with_the_field_and_the_mend(sqlite_rig, fields, detail):
    sqlite_rig.create("/evaluators", name="quality", prompt="{trace.output}")
    assert refusal(sqlite_rig.api.post("/monitors", json={"name": "m", "evaluators": [RULE]} | fields)).startswith(
        detail
    )
    assert sqlite_rig.get("/monitors")["items"] == []


@pytest.mark.parametrize(
    ("fields", "detail"),
    [
        ({"api_base": "localhost:8080"}, "api_base: Give an http or https URL"),
        ({"api_base": "http://me:very-secret@host/v1"}, "api_base: This URL is shown to users"),
        ({"model": "vertex_ai/claude"}, "model: With api_base, start the model with"),
        ({"api_key": "sk-very-secret\n"}, "api_key: Give printable ASCII"),
        ({"api_key": "os.environ/OPENAI_API_KEY"}, "api_key: Give the value itself"),
        ({"headers": {"x": "very-secret\r\nb: c"}}, "headers: Give printable ASCII"),
        ({"model": "openai/"}, "model: Give VENDOR/MODEL"),
        ({"model": None}, "model: Input should be a valid string"),
    ],
)
def test_a_bad_provider_is_refused_without_repeating_its_key(sqlite_rig, fields, detail):
    assert refusal(sqlite_rig.api.post("/providers", json=PROVIDER | fields)).startswith(detail)


def test_a_stored_key_stays_through_an_edit_but_does_not_follow_a_new_address(rig):
    rig.create("/providers", **PROVIDER, headers={"x-team": "very-secret"})
    same = {"model": "openai/other", "api_base": PROVIDER["api_base"]}
    edited = rig.api.put("/providers/judge", json=same).json()
    assert (edited["model"], edited["has_api_key"], edited["header_names"]) == ("openai/other", True, ["x-team"])
    moved = same | {"api_base": "http://127.0.0.1:10/v1"}
    assert "never sent to a new address" in refusal(rig.api.put("/providers/judge", json=moved))
    assert not rig.api.put("/providers/judge", json=moved | {"api_key": None, "headers": {}}).json()["has_api_key"]


def test_what_is_in_use_or_built_in_is_protected(rig, model):
    rig.monitor(rig.judge(model))
    for path in ("/providers/quality", "/evaluators/quality"):
        assert "used by 'health'" in refusal(rig.api.delete(path), 409)
    assert "built in" in refusal(rig.api.delete("/evaluators/tool_coverage"), 409)
    assert "exists" in refusal(rig.api.post("/evaluators", json={"name": "tool_coverage", "prompt": "x"}), 409)
    assert "exists" in refusal(rig.api.post("/monitors", json={"name": "health", "evaluators": [RULE]}), 409)
    assert refusal(rig.api.put("/evaluators/quality", json={"prompt": "x", "level": "llm"})).startswith("level: ")
    assert refusal(rig.api.patch("/monitors/health", json={"type": "past"})).startswith("type: ")
    assert refusal(rig.api.patch("/monitors/health", json={"evaluators": None})).startswith("evaluators: ")
    for path in ("/monitors/health", "/providers/quality", "/evaluators/quality"):
        assert rig.api.delete(path).status_code == 204
        refusal(rig.api.get(path), 404)


@pytest.mark.parametrize(
    ("path", "status", "detail"),
    [
        ("/traces?servce=a", 422, "servce: There is no such field. Did you mean 'service'?"),
        ("/traces?limit=1001", 422, "limit: "),
        ("/traces?cursor=garbage", 422, "cursor: "),
        ("/traces?since=2027-01-01T00:00:00", 422, "since: Give an RFC 3339 time with its offset"),
        ("/traces/xyz", 422, "trace_id: A trace id is 32 hex digits."),
        (f"/traces/{'A' * 32}", 404, f"No span of trace {'a' * 32}"),
        ("/monitors/a%00b/runs/99999999999999999999999", 404, "There is no monitor"),
        ("/nothing", 404, "There is no such route."),
    ],
)
def test_a_bad_query_is_a_problem_document(rig, path, status, detail):
    assert refusal(rig.api.get(path), status).startswith(detail)


def test_a_body_that_is_not_json_or_is_too_large_is_named(sqlite_rig):
    post, json = sqlite_rig.api.post, {"content-type": "application/json"}
    assert "This is not JSON" in refusal(post("/monitors", content=b"{", headers=json))
    assert "Content-Type: application/json" in refusal(post("/monitors", data={"name": "m"}))
    half = b'{"name": "m", "filter": {"user_id": "a\\ud83d"}, "evaluators": [{"evaluator": "step_success_rate"}]}'
    assert refusal(post("/monitors", content=half, headers=json)).startswith("filter: It holds half")
    assert "1 MiB" in refusal(post("/monitors", content=b" " * 2**20 + b"{}", headers=json), 413)


def test_a_web_page_cannot_reach_a_loopback_server(sqlite_rig):
    for headers in ({"host": "rebound.example:4318"}, {"origin": "https://other.example"}, {"origin": "null"}):
        refusal(sqlite_rig.api.get("/traces", headers=headers), 403)
    for headers in ({"host": "localhost:4318"}, {"host": "[::1]:4318"}, {"origin": "http://127.0.0.1"}):
        assert sqlite_rig.api.get("/traces", headers=headers).status_code == 200


def test_the_server_describes_itself(sqlite_rig):
    assert [sqlite_rig.http.get(path).status_code for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
    assert "/api/v1/traces/{trace_id}/scores" in sqlite_rig.http.get("/openapi.json").json()["paths"]
    coverage = sqlite_rig.get("/evaluators/tool_coverage")
    assert coverage["levels"] == ["trace", "agent", "session"]
    assert coverage["params_schema"]["properties"]["required_tools"]["type"] == "array"
    assert sqlite_rig.get("/monitors", cursor="WyJcdTAwMDAiXQ")["items"] == []
    names = [each["name"] for each in sqlite_rig.get("/evaluators")["items"]]
    second_page = sqlite_rig.get("/evaluators", cursor=sqlite_rig.get("/evaluators", limit=2)["next_cursor"])
    assert [each["name"] for each in second_page["items"]] == sorted(names)[2:]
