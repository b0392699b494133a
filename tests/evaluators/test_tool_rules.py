import json
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.spans import EPOCH, SECOND, TraceBuilder, a_run
from tracegrade.evaluators.expected import Expected, ExpectedCall
from tracegrade.evaluators.outcomes import Score, Skip
from tracegrade.evaluators.rules.sequences import longest_common_subsequence
from tracegrade.evaluators.rules.tools import (
    ForbiddenTools,
    SequenceAdherence,
    StepSuccessRate,
    ToolCoverage,
)
from tracegrade.evaluators.targets import Target, conversation_target, targets


def outcome(rule, trace):
    (target,) = targets(trace.read(), "trace")
    return rule.run(target)


def test_the_success_rate_names_what_failed():
    trace = a_run(["a", "b", "c", "d", "book"], failing=["book"])
    explanation = "4 of 5 tool calls succeeded. Failed: book (it broke)."
    assert outcome(StepSuccessRate(), trace) == Score(0.8, True, explanation)
    assert outcome(StepSuccessRate(min_success_rate=1), trace) == Score(0.8, False, explanation)


def test_with_no_tool_calls_only_the_success_rate_skips():
    trace = a_run([])
    assert outcome(StepSuccessRate(), trace) == Skip("no_tool_calls", "No tool was called.")
    assert outcome(ToolCoverage(required_tools=["a"]), trace) == Score(0, False, "Missing: a. No tool was called.")
    assert outcome(SequenceAdherence(expected_sequence=["a"]), trace).score == 0


def test_coverage_ignores_order_repeats_extras_and_errors():
    assert outcome(ToolCoverage(required_tools=["search", "book"]), a_run(["book", "pay", "search", "search"])).passed
    rule = ToolCoverage(required_tools=["search", "book", "pay", "pay"])
    assert outcome(rule, a_run(["search"], ["search"])) == Score(1 / 3, False, "Missing: book, pay. Called: search.")


@pytest.mark.parametrize(
    ("actual", "strict", "score", "fault"),
    [
        ("ABC", True, 1, "Called in the expected order: A, B, C."),
        ("AXBC", False, 1, "Called in the expected order: A, B, C."),
        ("AXBC", True, 0, "Unexpected: X. Expected: A, B, C. Called: A, X, B, C."),
        ("AC", False, 2 / 3, "Missing: B. Expected"),
        ("BC", False, 2 / 3, "Missing: A. Expected"),
        ("CAB", False, 2 / 3, "Out of order: C. Expected"),
        ("CBA", False, 1 / 3, "Out of order: "),
    ],
)
def test_sequence_adherence(actual, strict, score, fault):
    result = outcome(SequenceAdherence(expected_sequence=list("ABC"), strict=strict), a_run(actual))
    assert (result.score, result.passed) == (score, score == 1)
    assert result.explanation.startswith(fault)


@given(st.text("ABC", max_size=6), st.text("ABCX", max_size=8))
def test_the_common_subsequence_is_the_longest(expected, actual):
    def subsequences(text):
        return {picked for length in range(len(text) + 1) for picked in combinations(text, length)}

    common = subsequences(expected) & subsequences(actual)
    found = longest_common_subsequence(expected, actual)
    assert found in common
    assert len(found) == max(map(len, common))


def test_each_agent_is_scored_on_its_own_tools_and_delegation_counts_only_by_name():
    trace = TraceBuilder()
    supervisor = trace.agent("supervisor")
    trace.tool("sumTool", trace.agent("adder", trace.tool("ask_adder", supervisor)))

    by_agent = {
        each.label: ToolCoverage(required_tools=["sumTool"]).run(each).score for each in targets(trace.read(), "agent")
    }
    assert by_agent == {"supervisor": 0, "adder": 1}
    for sequence in (["sumTool"], ["ask_adder", "sumTool"]):
        assert outcome(SequenceAdherence(expected_sequence=sequence, strict=True), trace).passed


def test_calls_known_only_from_the_models_reply_have_no_outcome():
    trace = TraceBuilder()
    reply = [{"role": "assistant", "parts": [{"type": "tool_call", "name": "sumTool"}]}]
    trace.llm(trace.agent(), "Sum?", attributes={"gen_ai.output.messages": json.dumps(reply)})
    assert outcome(StepSuccessRate(), trace).reason == "tool_outcome_unknown"
    assert outcome(ToolCoverage(required_tools=["sumTool"]), trace).passed


@pytest.mark.parametrize(
    "rule",
    [
        StepSuccessRate(),
        ToolCoverage(required_tools=["a"]),
        ForbiddenTools(forbidden_tools=["a"]),
        SequenceAdherence(expected_sequence=["a"]),
    ],
)
def test_calls_that_were_made_but_not_recorded_are_not_scored_as_missing(rule):
    trace = TraceBuilder()
    trace.llm(trace.agent(), attributes={"gen_ai.response.finish_reasons": ["tool_calls"]})
    assert outcome(rule, trace).reason == "content_not_captured"


def test_a_forbidden_tool_fails_even_if_its_call_did():
    rule = ForbiddenTools(forbidden_tools=["refund", "delete"])
    assert outcome(rule, a_run(["look", "refund"], ["refund"])) == Score(0, False, "Forbidden, and called: refund.")
    assert outcome(rule, a_run([])) == Score(1, True, "No forbidden tool was called.")


def test_a_conversations_calls_are_taken_in_the_order_of_its_turns():
    session = conversation_target([a_run(["book"], ["book"], start=EPOCH + SECOND).read(), a_run(["search"]).read()])
    assert StepSuccessRate().run(session).score == 0.5
    assert ToolCoverage(required_tools=["search", "book"]).run(session).passed
    assert SequenceAdherence(expected_sequence=["search", "book"], strict=True).run(session).passed


@pytest.mark.parametrize(
    ("rule", "param"), [(ToolCoverage, "required_tools"), (SequenceAdherence, "expected_sequence")]
)
def test_the_case_gives_the_tools_when_the_params_do_not(rule, param):
    target = Target(a_run(["a"]).read(), expected=Expected(tool_calls=(ExpectedCall("a"), ExpectedCall("b"))))
    assert rule().run(target).score == 0.5
    assert rule(**{param: ["a"]}).run(target).score == 1
    assert outcome(rule(), a_run()).reason == "nothing_expected"
    assert rule().needs_case()[0] == param
    assert rule(**{param: ["a"]}).needs_case() is None


def test_a_case_may_expect_no_call_at_all():
    idle, busy = (Target(a_run(tools).read(), expected=Expected(tool_calls=())) for tools in ([], ["a"]))
    assert SequenceAdherence().run(idle).passed
    assert SequenceAdherence().run(busy) == Score(0, False, "No tool call was expected. Called: a.")
    assert SequenceAdherence(use_context_trajectory=False).run(busy).reason == "nothing_expected"
