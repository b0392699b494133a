from playwright.sync_api import expect

from tests.support.server import eventually
from tests.support.spans import a_run
from tracegrade.monitors.definition import MonitorDefinition

SOURCE = "def evaluate(trace, word):\n    return EvalResult(word in trace.output, f'Looked for {word}.')\n"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def forgive_refusals(page):
    page.faults[:] = [fault for fault in page.faults if "status of 422" not in fault]


def definition(server, name):
    return {
        key: value for key, value in server.get(f"/monitors/{name}").items() if key in MonitorDefinition.model_fields
    }


def test_an_edit_changes_only_what_was_touched(page, server):
    server.create("/providers", name="kept", model="openai/judge")
    declared = {
        "follows": {"default": "its evaluator"},
        "blank": {"default": "not blank"},
        "ids": {"type": "array"},
        "on": {"type": "boolean", "default": True},
        "tone": {"type": "enum", "values": ["", "warm"], "default": "warm"},
    }
    server.create("/evaluators", name="awkward", prompt="{trace.output}", params=declared)
    params = {"provider": "kept", "temperature": None, "blank": "", "ids": [2**60 + 1, 1.0], "on": False, "tone": ""}
    server.create(
        "/monitors",
        name="awkward",
        description="\nTwo\r\nlines",
        start="2026-01-01T09:30:00.123456+02:00",
        filter={"version": " ", "error": False, "attributes": {"a.b": 2**60 + 1}},
        evaluators=[
            "run_success",
            {"evaluator": "awkward", "name": "other", "sampling_rate": 0.5, "params": params},
            {"evaluator": "content_safety", "agents": ["a"], "params": {"prohibited_patterns": [" x ", "a\nb"]}},
            {"evaluator": "cost_budget", "params": {"prices": {"a.b": {"input": 1, "output": 2}}}},
            {"evaluator": "tool_trajectory", "params": {"expected_calls": []}},
        ],
        alerts=[{"below": 0.5}, {"evaluator": "other", "metric": "mean", "below": 0.7}],
    )
    expected = definition(server, "awkward")
    page.goto("/monitors/awkward/edit")
    server.api.patch("/monitors/awkward", json={"daily_budget_usd": 3})  # by someone else, meanwhile
    press(page, "Remove run_success")
    page.get_by_role("button", name="Remove this rule").first.click()
    page.get_by_label("Service").fill("tutor")
    press(page, "Save changes")
    page.wait_for_url("**/monitors/awkward")

    del expected["evaluators"][0], expected["alerts"][0]
    expected["filter"]["service"], expected["daily_budget_usd"] = "tutor", 3
    assert definition(server, "awkward") == expected

    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Start (UTC)").fill("")
    page.get_by_label("End (UTC)").fill("2030-01-01T10:00")
    press(page, "Remove this rule")
    press(page, "Save changes")
    page.wait_for_url("**/monitors/awkward")
    assert definition(server, "awkward") == expected | {"start": None, "end": "2030-01-01T10:00:00Z", "alerts": []}


def test_a_mistake_shows_at_its_field_and_a_monitor_can_be_paused_and_rerun(page, server):
    server.send((trace := a_run()).export(service="past"))
    server.scores(trace.id)
    page.goto("/monitors/new?evaluator=run_success&service=past")
    page.get_by_label("Name", exact=True).fill("once")
    page.locator("[name=type]").select_option("past")
    expect(page.locator("[data-estimate]")).to_contain_text("For the stored traces")
    page.get_by_label("Evaluator to add").select_option("forbidden_tools")
    press(page, "Add evaluator")
    tools = page.get_by_label("Forbidden tools")
    tools.wait_for()
    press(page, "Add alert rule")
    press(page, "Create monitor")
    expect(tools).to_be_focused()
    forgive_refusals(page)
    tools.fill("sumTool\n\nother\n")
    press(page, "Create monitor")
    expect(page.get_by_role("row", name="forbidden_tools 0%")).to_be_visible()
    saved = server.get("/monitors/once")
    assert saved["evaluators"][1]["params"] == {"forbidden_tools": ["sumTool", "other"]}
    assert [rule["below"] for rule in saved["alerts"]] == [0.9]

    page.get_by_role("link", name="Runs").click()
    press(page, "Pause")
    press(page, "Resume")
    press(page, "Rerun")
    expect(page.get_by_role("row", name="rerun succeeded")).to_be_visible()


def test_code_is_previewed_saved_reviewed_and_tried_on_its_labels(page, server):
    runs = [a_run(answer=answer) for answer in ("It is 5.", "It is five.")]
    for trace in runs:
        server.send(trace.export(service="reviewed"))
    server.scores(runs[1].id)
    page.goto(f"/evaluators/new?kind=code&trace={runs[0].id}")
    source = page.get_by_label("Source")
    page.get_by_label("Name", exact=True).fill("says")
    source.fill("def evaluate(trace):\n    return (]\n")
    press(page, "Preview")
    expect(page.get_by_role("alert")).to_contain_text("Line 2")
    assert source.evaluate("(text) => text.value.slice(text.selectionStart, text.selectionEnd)") == "    return (]"
    forgive_refusals(page)
    source.fill(SOURCE)
    page.get_by_text("Params that a monitor can set").click()
    press(page, "Add param")
    page.get_by_label("Param name").fill("word")
    page.get_by_label("Default, as JSON").fill('"5"')
    press(page, "Preview")
    expect(page.locator("#preview")).to_contain_text("Looked for 5.")
    assert server.api.get("/evaluators/says").status_code == 404
    press(page, "Create evaluator")
    page.wait_for_url("**/evaluators/says")

    server.create("/monitors", name="says", type="past", filter={"service": "reviewed"}, evaluators=["says"])
    eventually(lambda: server.get("/monitors/says/summary")["evaluators"][0]["scored"] == 2)
    page.get_by_role("link", name="Review", exact=True).click()
    expect(page.get_by_role("form", name="Result 1")).to_be_focused()
    expect(page.get_by_text("Looked for 5.").first).to_be_hidden()
    buttons = page.locator("#queue .body > .row")  # on a card that is half in view, they would cover its text
    assert buttons.evaluate_all("(rows) => rows.map((row) => getComputedStyle(row).position)") == ["sticky", "static"]
    page.keyboard.type("cfine, pf")
    for key in ("Escape", "p", "p"):
        page.keyboard.press(key)
    expect(page.locator("#labelled")).to_have_text("2")
    labels = server.get("/labels", evaluator="says")["items"]
    assert {(label["passed"], label["comment"]) for label in labels} == {(True, "fine, pf"), (True, None)}

    page.get_by_role("link", name="See the agreement").click()
    expect(page.locator(".stat").first).to_contain_text("50%")
    page.get_by_role("link", name="Try a change").click()
    page.get_by_label("Default, as JSON").fill('"It is"')
    press(page, "Run the trial")
    expect(page.locator("#trial .finding")).to_contain_text("Fixed")
    assert server.get("/evaluators/says")["version"] == 1


def test_saving_an_untouched_judge_makes_no_version_and_a_bad_placeholder_names_its_line(page, server):
    params = {"constructor": {"type": "float", "default": 1.0, "minimum": 0}, "s": {"default": "3"}}
    saved = server.create("/evaluators", name="same", prompt="\n{trace.input}\r\n", needs="errors", params=params)
    page.goto("/evaluators/same")
    press(page, "Save changes")
    expect(page.locator("#toast")).to_have_text("Saved.")
    assert server.get("/evaluators/same") == saved

    page.locator("[name=level]").select_option("llm")
    press(page, "{llm_span.output}")
    page.keyboard.type("\n{llm_span.outptu}")
    press(page, "Save changes")
    expect(page.get_by_role("alert")).to_contain_text("Line 4: In {llm_span.outptu}")
    forgive_refusals(page)


def test_a_provider_keeps_its_secrets_until_they_are_removed(page, server):
    secrets = {"api_key": "sk-secret", "headers": {"X-Team": "a"}}
    saved = server.create("/providers", name="own", model="openai/a", price={"input": 1, "output": 2}, **secrets)
    page.goto("/providers/own/edit")
    page.get_by_label("Max concurrency").fill("2")
    press(page, "Save changes")
    page.wait_for_url("**/providers")
    assert server.get("/providers/own") == saved | {"max_concurrency": 2}

    page.goto("/providers/own/edit")
    page.get_by_label("Remove the stored API key").check()
    press(page, "Save changes")
    page.wait_for_url("**/providers")
    assert server.get("/providers/own") == saved | {"max_concurrency": 2, "has_api_key": False}
    page.get_by_role("region", name="own").get_by_role("button", name="Delete").click()
    expect(page.get_by_role("region", name="own")).to_have_count(0)
