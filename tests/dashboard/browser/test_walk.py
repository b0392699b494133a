"""A new user's first quarter of an hour, with nothing but the browser and an agent."""

import time

import pytest
from playwright.sync_api import expect

from tests.support.server import Server
from tests.support.spans import a_run

RUBRIC = "Sums must go through sumTool.\nQuestion: {trace.input}\nCalls: "
WHY = "It did the sum in its head."


@pytest.fixture
def server(tmp_path):
    """One that has seen no trace."""
    with Server(tmp_path) as server:
        yield server


def test_from_the_first_trace_to_a_regression_case(page, server, model):
    def follow(name):
        page.get_by_role("link", name=name, exact=True).first.click()

    def press(name):
        page.get_by_role("button", name=name, exact=True).click()

    model.script = lambda call: "PASS" if "sumTool(" in call.prompt else f"FAIL. {WHY}"

    page.goto("/")
    expect(page.get_by_text("Waiting for the first trace")).to_be_visible()
    server.send(a_run(start=time.time_ns()).export())
    expect(page.get_by_role("link", name="tutor", exact=True).first).to_be_visible()

    follow("Providers")
    follow("New provider")
    page.get_by_label("Name", exact=True).fill("local")
    page.locator("[name=model]").fill("openai/gpt-4o-mini")
    page.get_by_label("API base").fill(model.url)
    page.get_by_label("API key").fill("sk-walk")
    press("Create provider")
    press("Test")
    expect(page.get_by_text("The model answered.")).to_be_visible()

    follow("Evaluators")
    follow("New judge")
    page.get_by_label("Name", exact=True).fill("uses-the-tool")
    page.get_by_label("Prompt").fill(RUBRIC)
    press("{trace.get_tool_calls()}")
    press("Preview")
    expect(page.locator("#preview")).to_contain_text("pass 1.00")
    press("Create judge")

    follow("Use in a monitor")
    page.get_by_label("Name", exact=True).fill("tool-rule")
    page.get_by_label("Interval seconds").fill("1")
    expect(page.locator("[data-estimate]")).to_contain_text("at most $0.0")
    press("Create monitor")
    expect(page.get_by_text("No results yet")).to_be_visible()

    failing = a_run(tools=(), question="Do 7 + 8 in your head.", answer="It is 16.", start=time.time_ns())
    server.send(failing.export())
    page.locator("a.count.bad").first.click()
    page.get_by_role("row", name=WHY).get_by_role("link").click()
    result = page.locator(".finding", has_text="uses-the-tool")
    expect(result).to_contain_text("fail 0.00")
    expect(result).to_contain_text(WHY)
    result.get_by_text("The judge's prompt and reply").click()
    prompt = result.locator("pre").first
    expect(prompt).to_be_visible()
    assert prompt.text_content() == model.calls[-1].prompt
    assert model.calls[-1].headers["authorization"] == "Bearer sk-walk"

    page.get_by_text("Add to an evalset").click()
    page.get_by_role("combobox", name="Evalset").fill("sums")
    press("Add")
    page.wait_for_url("**/evalsets/sums*")
    expect(page.get_by_text("Do 7 + 8 in your head.").first).to_be_visible()
