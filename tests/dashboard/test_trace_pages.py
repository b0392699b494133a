import re
from html import unescape
from pathlib import Path

import pytest

from tests.support.server import PROTOBUF
from tests.support.spans import EPOCH, SECOND, TraceBuilder, a_run, export
from tracegrade.api.dashboard.pages.connect import FRAMEWORKS
from tracegrade.monitors.alerts.alert import Alarm, fire

HOSTILE = '"><script>alert(1)</script>{{ 7 * 7 }}\0'
HOUR = 3600 * SECOND
ROOT = Path(__file__).parents[2]


def html(rig, path, **query):
    response = rig.http.get(path, params=query)
    assert response.status_code == 200, response.text
    return response.text


def words(markup):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def step_of(markup, span):
    return words(markup.partition(f'id="span-{span.span_id.hex()}"')[2].partition('<div class="step ')[0])


def test_with_no_traces_the_front_page_says_how_to_send_some(sqlite_rig):
    rig = sqlite_rig
    assert "Waiting for the first trace" in html(rig, "/")
    assert "No traces yet" in html(rig, "/traces")
    assert rig.http.get(f"/traces/{'a' * 32}", headers={"accept": "text/html"}).status_code == 404


def test_each_set_up_has_this_servers_address_and_agrees_with_the_manual(sqlite_rig):
    manual = (ROOT / "docs/frameworks.md").read_text()
    for key, framework in FRAMEWORKS.items():
        snippets = re.findall(r"<pre[^>]*>(.*?)</pre>", html(sqlite_rig, "/connect", framework=key), re.DOTALL)
        assert any("http://127.0.0.1" in snippet for snippet in snippets), key
        for snippet in snippets:
            if snippet.startswith("from "):
                compile(unescape(snippet), key, "exec")
        facts = [*framework.get("instrumentor", ()), *framework.get("variables", ())]
        assert all(fact.replace("ADDRESS", "") in manual for fact in facts), key
    assert sqlite_rig.http.get("/connect?framework=other").status_code == 422


@pytest.mark.parametrize("path", ["/", "/connect"])
def test_what_is_wrong_with_arrivals_is_named(sqlite_rig, path):
    rig = sqlite_rig
    rig.now = 0  # refusals are stamped by the real clock, and the overview leaves out old ones
    (ping := TraceBuilder()).span("GET /health")
    rig.settle(ping, service="web")
    rig.settle(a_run(question=None, answer=None), service="mute")
    rig.settle(a_run(), service="sound")
    rig.http.post("/v1/traces/v1/traces", content=b"", headers=PROTOBUF)
    shown = words(html(rig, path))
    assert sorted(re.findall(r"latest traces of (\w+ [\w ]+)", shown)) == [
        "mute have no content",
        "web are not agent runs",
    ]
    assert "the path is doubled" in shown


def test_the_overview_has_alerts_first_then_traffic_pass_rates_and_version_changes(rig):
    rig.monitor(filter={"service": "tutor"})
    rig.settle(a_run(start=EPOCH - 5 * HOUR), a_run(start=EPOCH - 4 * HOUR), resource={"service.version": "v-old"})
    (crashed := TraceBuilder()).agent(error="it broke")
    rig.settle(a_run(failing=["sumTool"], start=EPOCH - HOUR), crashed, resource={"service.version": "v-new"})
    with rig.database.write() as connection:
        fire(connection, "drift", "key", Alarm(service="tutor", subject="sumTool", message="It stopped."), rig.now)
    shown = words(html(rig, "/"))
    assert shown.index("It stopped.") < shown.index("Traces 4 Failed runs 1 25%")
    assert "step_success_rate 67% 3 scored, 1 skipped" in shown
    assert "v-new" in shown
    assert "v-old" not in shown

    rig.now += 24 * 30 * HOUR
    assert "Traces 4" in words(html(rig, "/"))  # the range widens to where the traces are
    assert "No traces started in this range" in html(rig, "/", range="1h")


def test_the_overview_serves_a_monitor_of_every_service_and_traces_that_were_just_imported(sqlite_rig):
    rig = sqlite_rig
    rig.monitor()
    for version in ("v-old", "v-new"):
        rig.settle(a_run(), resource={"service.version": version})
    for path in ("/", "/monitors/health"):
        assert ">v-new, v-old</text>" in html(rig, path), path

    rig.settle(a_run(failing=["sumTool"], start=EPOCH - 24 * 30 * HOUR), service="archive")
    page = html(rig, "/")
    assert re.search("All services together .* step_success_rate 67% 3 scored", words(page))
    assert "/traces?service=archive&amp;passed=false" in page


def test_the_list_takes_the_filters_of_rest_and_empty_fields(sqlite_rig):
    rig = sqlite_rig
    rig.monitor()
    bad = a_run(failing=["sumTool"], question="A refund?", attributes={"tenant": "acme"})
    rig.settle(bad, good := a_run(start=EPOCH + SECOND))

    def listed(**query):
        return re.findall(r'href="/traces/(\w{32})"', html(rig, "/traces", **query))

    assert listed(service="", passed="") == [good.id, bad.id]
    assert listed(sort="worst") == [bad.id, good.id]
    assert listed(q="refund") == listed(passed="false") == listed(**{"attr.tenant": "acme"}) == [bad.id]
    assert "No traces match" in html(rig, "/traces", tool="other")
    assert rig.http.get("/traces?since=yesterday").status_code == 422


def test_each_result_is_beside_what_it_judged_and_other_monitors_say_why_they_have_none(sqlite_rig, model):
    rig = sqlite_rig
    rig.monitor({"evaluator": "step_success_rate", "level": "agent"}, rig.judge(model, "Rate {llm_span.output}", "llm"))
    rig.monitor(name="elsewhere", filter={"service": "other"})
    trace = TraceBuilder()
    boss = trace.agent("boss")
    helper = trace.agent("helper", trace.tool("ask_helper", boss))
    tool = trace.tool("sumTool", helper, {"a": 2}, error="it broke")
    call = trace.llm(boss, "What is 2 + 3?", "I cannot say.")
    rig.settle(trace)

    page = html(rig, f"/traces/{trace.id}")
    assert "skipped step_success_rate" in step_of(page, boss)
    assert "fail 0.00 step_success_rate" in step_of(page, helper)
    assert 'arguments {"a": 2} error it broke' in step_of(page, tool)
    assert "pass 1.00 quality" in step_of(page, call)
    assert " ".join(model.calls[0].prompt.split()) in step_of(page, call)
    assert re.findall(r'<div class="step [^>]*id="span-(\w+)"', page) == [span.span_id.hex() for span in trace.spans]
    assert page.index(f'href="#span-{helper.span_id.hex()}"') < page.index('id="transcript"')
    assert "elsewhere filtered out The trace does not match" in words(page)


def test_a_trace_links_to_its_own_conversation_and_shows_feedback(rig):
    first, second, stranger = (a_run(start=EPOCH + n * SECOND, attributes={"session.id": "s"}) for n in range(3))
    rig.settle(first, second)
    rig.settle(stranger, service="other")
    rig.create("/feedback", trace_id=first.id, name="thumbs", value=False, comment="Not what I asked.")
    page = html(rig, f"/traces/{first.id}")
    assert f'href="/traces/{second.id}"' in page
    assert stranger.id not in page
    assert re.search("fail 0.00 thumbs .*Not what I asked", words(page))


def test_hostile_text_stays_text(sqlite_rig):
    rig = sqlite_rig
    rig.monitor({"evaluator": "step_success_rate", "level": "agent"})
    trace = TraceBuilder()
    agent = trace.agent(HOSTILE, attributes={HOSTILE: HOSTILE, "session.id": HOSTILE})
    trace.tool(HOSTILE, agent, {HOSTILE: HOSTILE}, HOSTILE, error=HOSTILE, events=[{"name": HOSTILE}])
    trace.llm(agent, HOSTILE, HOSTILE)
    rig.settle(trace, service=HOSTILE, resource={"service.version": HOSTILE})
    spans = [f"/traces/{trace.id}/spans/{span.span_id.hex()}" for span in trace.spans]
    pages = [html(rig, path) for path in ("/", "/connect", f"/traces/{trace.id}", *spans)]
    for page in (*pages, html(rig, "/traces", service=HOSTILE, agent=HOSTILE, **{f"attr.{HOSTILE}": HOSTILE})):
        assert "<script>alert" not in page
        assert "&lt;script&gt;alert(1)&lt;/script&gt;{{ 7 * 7 }}" in page


def test_a_deep_chain_and_a_huge_result_make_a_small_page_from_which_the_rest_is_reached(sqlite_rig):
    trace, agent = TraceBuilder(), None
    for depth in range(1500):
        agent = trace.agent(f"agent-{depth}", agent)
    tool = trace.tool("dump", agent, result="x" * 2_000_000)
    sqlite_rig.send(export(trace.spans))
    page = html(sqlite_rig, f"/traces/{trace.id}", span=tool.span_id.hex())
    assert len(page) < 300_000
    assert "1,997,000 more characters" in step_of(page, tool)
    assert "agent-150 " in words(html(sqlite_rig, f"/traces/{trace.id}", step=150))


def test_every_frameworks_trace_has_a_page_with_one_address_for_each_span(sqlite_rig):
    for folder in (ROOT / "tests/recordings").iterdir():
        for path in sorted(path for path in folder.glob("*.pb") if "logs" not in path.name)[:1]:
            sqlite_rig.send(path.read_bytes())
    sqlite_rig.wait()
    rows = sqlite_rig.get("/traces", limit=1000)["items"]
    assert len(rows) > 40
    for row in rows:
        page = html(sqlite_rig, f"/traces/{row['trace_id']}")
        assert len(ids := re.findall(r'id="span-(\w+)"', page)) == len(set(ids)) == row["span_count"]
        assert (row["output"] or "")[:20] in unescape(page)
        assert ids[-1] in html(sqlite_rig, f"/traces/{row['trace_id']}/spans/{ids[-1]}")
