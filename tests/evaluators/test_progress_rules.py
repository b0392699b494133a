import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.spans import TraceBuilder, a_run
from tracegrade.evaluators.outcomes import Score, Skip
from tracegrade.evaluators.rules.progress import RunSuccess, ToolLoop
from tracegrade.evaluators.rules.same_call import call_key, canonical
from tracegrade.evaluators.rules.tools import ForbiddenTools, ToolCoverage
from tracegrade.evaluators.targets import conversation_target, targets


def outcome(rule, trace, level="trace"):
    (target,) = targets(trace.read(), level)
    return rule.run(target)


def searching(*arguments, model_error=None):
    trace = TraceBuilder()
    agent = trace.agent()
    for each in arguments:
        trace.tool("search", agent, each)
    trace.llm(agent, "Well?", None if model_error else "Done.", error=model_error)
    return trace


@pytest.mark.parametrize("level", RunSuccess.levels)
def test_run_success_scores_what_others_skip(level):
    failed = Score(0, False, "The agent's own model call failed: token expired")
    assert outcome(RunSuccess(), searching(model_error="token expired"), level) == failed
    assert outcome(RunSuccess(), a_run(failing=["sumTool"]), level).passed


def test_a_run_can_fail_outside_its_model():
    trace = TraceBuilder()
    trace.llm(trace.agent(error="Too many steps.\nTraceback"))
    assert outcome(RunSuccess(), trace) == Score(0, False, "The run failed: Too many steps.")


def test_a_health_check_is_no_run_to_succeed():
    trace = TraceBuilder()
    trace.span("GET /healthz", error="500")
    assert outcome(RunSuccess(), trace).reason == "not_an_agent_run"


def test_a_loop_is_the_same_call_too_often_even_with_others_between():
    calls = [{"q": "a", "n": 1}, {"q": "b"}, {"n": 1.0, "q": "a"}, {"q": "b"}, {"q": "a", "n": 1}]
    found = 'search was called 3 times with {"n": 1, "q": "a"}. The limit is 2.'
    assert outcome(ToolLoop(max_repeats=2), searching(*calls)) == Score(0, False, found)
    assert outcome(ToolLoop(), searching(*calls)) == Score(1, True, "No call was made more than 3 times.")
    assert outcome(ToolLoop(), searching()).reason == "no_tool_calls"


@pytest.mark.parametrize(
    ("calls", "passed"), [("??", True), ("???", None), ("aa?", None), ("ab?", True), ("aaa?", False)]
)
def test_unrecorded_arguments_matter_only_if_they_could_make_a_loop(calls, passed):
    trace = searching(*(None if each == "?" else {"q": each} for each in calls))
    assert outcome(ToolLoop(max_repeats=2), trace).passed is passed


def test_the_same_call_in_another_turn_or_by_another_agent_is_no_loop():
    rule, call = ToolLoop(max_repeats=1), {"q": "a"}
    assert rule.run(conversation_target([searching(call).read(), searching(call).read()])).passed
    assert rule.run(conversation_target([searching(call, call).read(), searching(call).read()])).passed is False
    trace = searching(call)
    trace.tool("search", trace.agent("helper", trace.spans[0]), call)
    assert outcome(rule, trace).passed


@pytest.mark.parametrize("rule", [ToolLoop(max_repeats=1), ForbiddenTools(forbidden_tools=["search"])])
def test_a_proven_violation_stands_though_the_run_never_finished(rule):
    call, paused = {"q": "a"}, Skip("awaiting_input", "Paused.")
    assert outcome(rule, searching(call, call, model_error="401")).passed is False
    assert outcome(rule, searching(model_error="401")).reason == "agent_unavailable"
    guilty, innocent = (targets(trace.read(), "trace")[0] for trace in (searching(call, call), a_run()))
    assert rule.run(replace(guilty, foregone=paused)).passed is False
    assert rule.run(replace(innocent, foregone=paused)) == paused


def test_what_an_unfinished_run_left_undone_is_no_violation():
    assert outcome(ToolCoverage(required_tools=["pay"]), searching(model_error="401")).reason == "agent_unavailable"


@pytest.mark.parametrize(
    ("one", "other"), [(1, True), (1, "1"), (0, None), ([1, 2], [2, 1]), ({}, []), (2**53 + 1, 2.0**53)]
)
def test_values_that_only_look_alike_differ(one, other):
    assert call_key("f", {"a": one}) != call_key("f", {"a": other})


values = st.recursive(
    st.none() | st.booleans() | st.integers(-999, 999) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=8,
)


@given(values)
def test_the_canonical_form_keeps_the_value_and_forgets_its_spelling(value):
    respelled = json.loads(json.dumps(value), parse_int=float, object_pairs_hook=lambda pairs: dict(pairs[::-1]))
    assert canonical(respelled) == canonical(value)
    assert json.loads(canonical(value)) == value
