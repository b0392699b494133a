import pytest

from tests.support.spans import EPOCH, SECOND, TraceBuilder, a_run, export
from tracegrade.collector import finding, text_search


def found(rig, **query):
    return [row["trace_id"] for row in rig.get("/traces", **query)["items"]]


@pytest.mark.parametrize("few", [0, 1, 100])
def test_each_filter_finds_its_traces(rig, monkeypatch, few):
    monkeypatch.setattr(finding, "_FEW", few)
    monkeypatch.setattr(finding, "_FEW_WITHOUT_TIMES", few)
    monkeypatch.setattr(text_search, "_SMALLEST_SLICE", 2)
    attributes = {"session.id": "chat-1", "user.id": "u-7", "intent": "refund", "vip": True, "tier": 2}
    refund = a_run(["refund_policy"], question="Refund my Café order, see shop.example/a-17", attributes=attributes)
    sums = a_run(start=EPOCH + 60 * SECOND, attributes={"app.chat": "chat-2"})
    broken = TraceBuilder(EPOCH + 120 * SECOND)
    broken.agent("router", error="boom")
    resource = {"service.version": "1.4", "deployment.environment.name": "prod", "tenant": "acme"}
    rig.settle(refund, service="support", resource=resource)
    rig.settle(sums, broken)

    assert found(rig) == [broken.id, sums.id, refund.id]
    only_refund = [
        *({"service": "support"}, {"version": "1.4"}, {"environment": "prod"}, {"session_id": "chat-1"}),
        *({"user_id": "u-7"}, {"tool": "refund_policy"}, {"attr.tenant": "acme"}, {"attr.intent": "refund"}),
        *({"attr.vip": "true", "attr.tier": "2"}, {"until": "2027-01-15T10:01:00+02:00"}),
        *({"q": "ORDER café"}, {"q": "example 17"}, {"q": 'refund* "is" -5'}, {"service": "support", "q": "5"}),
    ]
    for query in only_refund:
        assert found(rig, **query) == [refund.id], query
    for query in (
        {"q": "refun"},
        {"q": "refund OR what"},
        {"q": "!"},
        {"q": "x\u19b0y"},
        {"service": "support", "tool": "sumTool"},
    ):
        assert found(rig, **query) == [], query
    assert found(rig, session_id="chat-2") == [sums.id]
    assert found(rig, error=True) == found(rig, agent="router") == [broken.id]
    assert found(rig, error=False, since="2027-01-15T08:01:00Z") == [sums.id]


def test_filters_follow_a_late_span(rig):
    trace = TraceBuilder()
    root = trace.agent("outer")
    rig.send(export([trace.llm(root, "Hm?", "draft")]))
    rig.wait(1)
    assert found(rig, q="draft") == [trace.id]
    rig.send(export([root, trace.llm(root, "Hm?", "final")]))
    rig.wait()
    assert (found(rig, q="draft"), found(rig, agent="tutor")) == ([], [])
    assert found(rig, q="final") == found(rig, agent="outer") == found(rig, service="tutor") == [trace.id]


def test_pages_miss_and_repeat_nothing_among_traces_of_one_instant(rig):
    traces = [a_run() for _ in range(7)]
    rig.settle(*traces)
    for query in ({}, {"service": "tutor"}):
        seen, page = [], {"next_cursor": ""}
        while page["next_cursor"] is not None:
            page = rig.get("/traces", limit=3, cursor=page["next_cursor"], **query)
            seen += [row["trace_id"] for row in page["items"]]
        assert seen == [trace.id for trace in reversed(traces)]


def test_traces_are_found_by_their_overall_score(rig):
    rig.settle(unscored := a_run())
    rig.monitor()
    good, half = a_run(), a_run(["a", "b"], failing=["a"])
    rig.settle(good, half)
    assert found(rig, max_score=0.5) == found(rig, passed=False) == found(rig, passed=False, tool="a") == [half.id]
    assert found(rig, passed=True) == [good.id]
    assert {row["trace_id"]: row["score"] for row in rig.get("/traces")["items"]} == {
        unscored.id: None,
        good.id: 1,
        half.id: 0.5,
    }


@pytest.mark.parametrize("filters", [{}, {"service": "tutor"}, {"q": "what"}])
def test_worst_first_pages_through_scored_traces_with_the_newest_of_equals_first(rig, filters):
    rig.monitor()
    failing = ("a", "", "ab", "a", "abc")
    traces = [a_run("abc", names, start=EPOCH + index * SECOND) for index, names in enumerate(failing)]
    rig.settle(*traces, a_run(tools=()))
    listed, query = [], {"sort": "worst", "limit": 1, **filters}
    while query.get("cursor", True):
        page = rig.get("/traces", **query)
        listed += [row["trace_id"] for row in page["items"]]
        query["cursor"] = page["next_cursor"]
    assert listed == [traces[index].id for index in (4, 2, 3, 0, 1)]
