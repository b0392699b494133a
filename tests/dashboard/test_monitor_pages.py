import html
import re

import pytest

from tests.support.model_server import Refusal
from tests.support.spans import EPOCH, SECOND, a_run
from tracegrade.api.dashboard.placeholders import placeholders
from tracegrade.evaluators.judge.template import parse_template
from tracegrade.evaluators.views.scope import ROOTS

HOSTILE = "</textarea>\"'><img src=x onerror=alert(1)>"


def shown(rig, path, body=None):
    response = rig.http.get(path) if body is None else rig.http.post(path, json=body)
    assert response.status_code == 200, response.text
    assert "<img src=x" not in response.text
    return response.text


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def address(markup, holding):
    return next(html.unescape(href) for href in re.findall(r'href="([^"]*)"', markup) if holding in href)


def test_empty_pages_say_what_to_do_next(sqlite_rig):
    rig = sqlite_rig
    assert "No monitors yet" in shown(rig, "/monitors")
    assert "No providers yet" in shown(rig, "/providers")
    assert "No evaluator matches" in shown(rig, "/evaluators?q=zebra")
    assert "There is no trace to try it on" in shown(rig, "/evaluators/new")
    assert "Put it in a monitor" in shown(rig, "/evaluators/tone/review")
    assert "No labels yet" in shown(rig, "/evaluators/tone/calibration")
    assert "There is no provider yet" in shown(rig, "/monitors/new?evaluator=tone")
    rig.monitor()
    for tab, said in (("", "No results yet"), ("/results", "No results yet"), ("/runs", "No runs yet")):
        assert said in shown(rig, f"/monitors/health{tab}")


def test_counts_and_reasons_lead_to_just_their_results(rig):
    rig.monitor(filter={"service": "tutor"})
    passing, failing, toolless = a_run(), a_run(failing=["sumTool"]), a_run(tools=())
    later = a_run(failing=["sumTool"], start=EPOCH + 120 * SECOND)
    rig.settle(passing, failing, toolless, resource={"service.version": "1.0"})
    rig.settle(later, resource={"service.version": "2.0"})

    def traces_at(link):
        return set(re.findall(r'href="/traces/(\w{32})', shown(rig, link)))

    figures = shown(rig, "/monitors/health")
    assert "33% 6% to 79% 0.33 3 2 1 0" in words(figures)
    assert '<g class="mark"><title>2.0</title>' in figures
    assert traces_at(address(figures, "passed=false")) == {failing.id, later.id}
    assert traces_at(address(figures, "reason=no_tool_calls")) == {toolless.id}
    assert traces_at(address(figures, "version=2.0&amp;passed=false")) == {later.id}
    exported = rig.http.get(address(shown(rig, address(figures, "reason=no_tool_calls")), "format=csv")).text
    assert toolless.id in exported
    assert failing.id not in exported


def test_hostile_text_stays_text_on_every_page(sqlite_rig, model):
    rig = sqlite_rig
    model.script = lambda _: f"FAIL {HOSTILE}"
    judge = rig.judge(model, prompt=HOSTILE + " {trace.output}", provider={"api_version": HOSTILE})
    rig.api.put("/evaluators/quality", json={"prompt": HOSTILE + "{trace.input}", "description": HOSTILE})
    coverage = {"evaluator": "tool_coverage", "name": HOSTILE, "params": {"required_tools": [HOSTILE]}}
    rig.monitor(judge, coverage, description=HOSTILE, filter={"service": HOSTILE})
    labelled, other = (a_run(question=HOSTILE, answer=HOSTILE) for _ in range(2))
    rig.settle(labelled, other, service=HOSTILE, resource={"service.version": HOSTILE})
    rig.create("/labels", evaluator="quality", trace_id=labelled.id, passed=True, comment=HOSTILE)
    pages = ["/monitors", "/evaluators", "/providers/quality/edit", "/evaluators/new?copy=quality"]
    pages += [f"/monitors/health{tab}" for tab in ("", "/results", "/runs", "/edit")]
    pages += [f"/evaluators/quality{tab}" for tab in ("", "/versions", "/review", "/calibration")]
    for path in pages:
        assert HOSTILE in html.unescape(shown(rig, path)), path


def test_a_failing_provider_shows_on_its_monitor(sqlite_rig, model):
    rig = sqlite_rig
    model.script = lambda _: Refusal(401, "Bad key.")
    rig.monitor(rig.judge(model))
    rig.settle(a_run())
    assert "quality is down" in words(shown(rig, "/monitors/health"))
    assert "1 to retry" in words(shown(rig, "/monitors/health"))
    assert "quality down" in words(shown(rig, "/providers"))
    assert "sk-provider-key" not in shown(rig, "/providers") + shown(rig, "/providers/quality/edit")


def test_a_feedback_monitor_has_no_runs_or_evaluators_to_edit(sqlite_rig):
    rig = sqlite_rig
    rig.settle(trace := a_run())
    rig.create("/feedback", trace_id=trace.id, name="thumbs", value=False)
    (monitor,) = rig.get("/monitors")["items"]
    figures = words(shown(rig, f"/monitors/{monitor['name']}"))
    assert "thumbs 0%" in figures
    assert "Run now" not in figures
    assert trace.id in shown(rig, f"/monitors/{monitor['name']}/results")
    assert "Add evaluator" not in shown(rig, f"/monitors/{monitor['name']}/edit")


def test_one_named_new_is_not_hidden_by_the_form(sqlite_rig):
    rig = sqlite_rig
    rig.create("/evaluators", name="new", prompt="Is {trace.output} kind?")
    rig.monitor(name="new")
    assert "No results yet" in shown(rig, address(shown(rig, "/monitors"), "/monitors/new/"))
    assert "kind?" in shown(rig, address(shown(rig, "/evaluators"), "/evaluators/new/"))


def test_every_built_in_has_a_page_and_a_control_for_each_param(sqlite_rig):
    for evaluator in sqlite_rig.get("/evaluators", limit=100)["items"]:
        assert evaluator["name"] in shown(sqlite_rig, f"/evaluators/{evaluator['name']}")
        row = shown(sqlite_rig, f"/fragments/monitor-evaluator?evaluator={evaluator['name']}")
        assert set(re.findall(r'name="evaluators\[0\]\.params\.(\w+)"', row)) == set(
            evaluator["params_schema"]["properties"]
        )
    assert '[{"name": …, "arguments": …' in html.unescape(shown(sqlite_rig, "/monitors/new?evaluator=tool_trajectory"))


@pytest.mark.parametrize("level", ROOTS)
def test_every_listed_placeholder_is_accepted_at_its_level(level):
    paths = [path for reachable in placeholders(level).values() for path, _ in reachable]
    assert paths
    for path in paths:
        assert parse_template(f"{{{path}}}", level).names(path.partition(".")[0])
