"""Runs that pause for a person, from recorded exports."""

import json
from pathlib import Path

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tests.support.spans import TraceBuilder
from tracegrade.collector.model import Conversation, Trace
from tracegrade.evaluators.targets import conversation_target, targets

RECORDINGS = Path(__file__).parents[1] / "recordings"
RESUMED_LATER = [
    path
    for path in sorted(RECORDINGS.glob("*-pauses*/*.pb"))
    if path.stem not in ("within_trace", "resumed_inside", "paused_only") and ".logs." not in path.name
]


def each(paths):
    return pytest.mark.parametrize("path", sorted(paths), ids=lambda path: f"{path.parent.name}/{path.stem}")


def scripts(path):
    return json.loads(path.with_suffix(".expected.json").read_text())["traces"]


def turns(path, keep=lambda span: True):
    found = []
    for script in scripts(path):
        data = TracesData.FromString(path.read_bytes())
        for scoped in (scoped for resource in data.resource_spans for scoped in resource.scope_spans):
            kept = [span for span in scoped.spans if span.trace_id.hex() == script["trace_id"] and keep(span)]
            scoped.ClearField("spans")
            scoped.spans.extend(kept)
        found.append(Trace([data.SerializeToString()]))
    return found


def reasons(trace, level):
    return {target.foregone and target.foregone.reason for target in targets(trace, level)}


def calls(turn):
    return [(call.name, call.error) for call in turn.tool_calls if not call.internal]


@each(RESUMED_LATER)
def test_the_paused_turn_is_skipped_and_the_resumed_one_is_scored(path):
    paused, resumed = turns(path)
    assert [paused.awaiting_input, resumed.awaiting_input] == [script["awaiting_input"] for script in scripts(path)]
    for level in ("trace", "agent", "session"):
        assert (reasons(paused, level), reasons(resumed, level)) == ({"awaiting_input"}, {None})
    assert reasons(paused, "llm") == {None}
    assert conversation_target([paused, resumed]).foregone is None


@each(path for path in RESUMED_LATER if path.stem not in ("in_node", "at_end", "rejected"))
def test_a_call_that_paused_and_ran_again_counts_once(path):
    paused, resumed = turns(path)
    assert calls(Conversation([paused])) == [("sumTool", None)]
    assert calls(Conversation([paused, resumed])) == [("sumTool", False)]


def test_a_rejected_call_did_not_succeed():
    assert calls(Conversation(turns(RECORDINGS / "langgraph-pauses-openinference/rejected.pb"))) == [("sumTool", None)]


@each(RECORDINGS.glob("*/within_trace.pb"))
def test_a_pause_that_ends_within_the_trace_holds_up_only_the_first_run(path):
    [trace] = turns(path)
    assert [turn.awaiting_input for turn in (trace, *trace.agents)] == [False, True, False]
    assert calls(Conversation([trace])) == [("sumTool", False)]


@each(RECORDINGS.glob("langgraph*/multi_agent.pb"))
def test_a_handoff_is_not_a_pause(path):
    assert {turn.awaiting_input for trace in turns(path) for turn in (trace, *trace.agents)} == {False}


def test_an_agent_that_finished_beside_the_paused_one_is_not_waiting():
    trace = TraceBuilder()
    top = trace.agent("top")
    trace.llm(trace.agent("done", top), "Hi", "Hello")
    trace.span("review", trace.agent("asking", top), error="GraphInterrupt")
    assert {run.name: run.awaiting_input for run in trace.read().agents} == {"top": True, "done": False, "asking": True}


def test_a_run_that_resumes_inside_its_own_span_waits_only_until_then():
    path = RECORDINGS / "mastra-pauses/resumed_inside.pb"
    [whole] = turns(path)
    [before] = turns(path, keep=lambda span: all(pair.key != "mastra.metadata.resumed" for pair in span.attributes))
    for level in ("trace", "agent"):
        assert (reasons(before, level), reasons(whole, level)) == ({"awaiting_input"}, {None})
    assert before.output is None


def test_a_graph_whose_router_never_leads_to_the_tools_is_scored_not_paused():
    def ending_early(span):
        for pair in span.attributes:
            if (span.name, pair.key) == ("tools_condition", "output.value"):
                pair.value.string_value = "__end__"
        return True

    broken, _ = turns(RECORDINGS / "langgraph-pauses-openinference/breakpoint_router.pb", keep=ending_early)
    assert reasons(broken, "trace") == {None}


@pytest.mark.parametrize(
    ("change", "is_paused"),
    [
        ({}, True),
        ({"tool": {"output.value": "15"}}, False),
        ({"tool": {"output.value": "__REDACTED__"}}, False),
        ({"tool": {"input.value": ""}}, False),
        ({"error": "Max turns exceeded"}, False),
        ({"goes_on": True}, False),
        ({"scope": "another.framework"}, False),
    ],
)
def test_a_tool_without_a_result_is_an_approval_only_where_an_openai_agents_run_ends_well_on_it(change, is_paused):
    trace = TraceBuilder()
    agent = trace.agent("desk", error=change.get("error"))
    trace.llm(agent, "Refund order 7.", None)
    asked = {"openinference.span.kind": "TOOL", "tool.name": "refund", "input.value": '{"order": 7}'}
    trace.span("refund", agent, asked | change.get("tool", {}))
    if change.get("goes_on"):
        trace.llm(agent, "Refund order 7.", "Done.")
    data = TracesData.FromString(trace.export())
    data.resource_spans[0].scope_spans[0].scope.name = change.get(
        "scope", "openinference.instrumentation.openai_agents"
    )
    read = Trace([data.SerializeToString()])
    assert (read.awaiting_input, calls(read)) == (is_paused, [("refund", None if is_paused else False)])


def test_the_api_shows_the_pause(rig):
    path = RECORDINGS / "langgraph-pauses-openinference/in_tool.pb"
    rig.send(path.read_bytes())
    shown = [rig.get(f"/traces/{script['trace_id']}") for script in scripts(path)]
    assert [(each["awaiting_input"], each["agents"][0]["awaiting_input"]) for each in shown] == [
        (True, True),
        (False, False),
    ]
