import json
from itertools import chain, permutations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from tests.support.spans import EPOCH, SECOND, TraceBuilder, a_run
from tracegrade.collector.model import in_steps
from tracegrade.evaluators.expected import Expected, ExpectedCall
from tracegrade.evaluators.outcomes import Score
from tracegrade.evaluators.rules.pairing import Item, pair
from tracegrade.evaluators.rules.sequences import lined_up
from tracegrade.evaluators.rules.tools import SequenceAdherence, ToolCoverage
from tracegrade.evaluators.rules.trajectory import ToolTrajectory
from tracegrade.evaluators.targets import Target, conversation_target

MODES = ("strict", "unordered", "subset", "superset")


def ask(trace, agent, *requests, question="Well?"):
    parts = [{"type": "tool_call"} | request for request in requests]
    trace.llm(
        agent, question, attributes={"gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}])}
    )


def making(*steps, start=EPOCH):
    """Each step is one reply's calls, as (name, arguments). Arguments of None are not recorded."""
    trace = TraceBuilder(start)
    agent = trace.agent()
    for step in steps:
        ask(trace, agent, *({"name": name} for name, _ in step), question=None)
        for name, arguments in step:
            trace.tool(name, agent, arguments)
    return trace


def one_by_one(names):
    return [[(name, {"n": 1})] for name in names]


def judged(rule, trace, *steps):
    calls = tuple(ExpectedCall(*call, number) for number, step in enumerate(steps) for call in step)
    return rule.run(Target(trace.read(), expected=Expected(tool_calls=calls)))


def shape(turn):
    return ["".join(call.name for call in step) for step in in_steps(turn)]


def test_ids_tie_calls_to_their_reply_even_when_the_model_reuses_them():
    trace = TraceBuilder()
    agent = trace.agent()
    for names in ("AB", "CD"):
        ask(trace, agent, *({"id": f"call_{number}", "name": f"app.{name}"} for number, name in enumerate(names)))
        for number in (1, 0):
            tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.id": f"call_{number}"}
            trace.span(names[number], agent, tool)
    assert shape(trace.read()) == ["BA", "DC"]


def test_calls_that_code_added_are_not_part_of_the_replys_step():
    trace = TraceBuilder()
    agent = trace.agent()
    ask(trace, agent, {"name": "A"}, {"name": "B"})
    inner = trace.tool("B", agent)
    ask(trace, inner, {"name": "C"})
    trace.tool("C", inner)
    for name in "AAX":
        trace.tool(name, agent)
    assert shape(trace.read()) == ["BA", "C", "A", "X"]


def test_without_content_only_calls_that_all_overlap_share_a_step():
    trace = TraceBuilder()
    agent = trace.agent()
    trace.llm(agent)
    trace.tool("A", agent).end_time_unix_nano += SECOND
    trace.tool("B", agent)
    trace.tool("C", agent)
    assert shape(trace.read()) == ["AB", "C"]


def test_a_conversation_keeps_its_turns_steps_apart():
    turns = [making([("A", None), ("B", None)], start=EPOCH + turn * SECOND).read() for turn in range(2)]
    assert shape(conversation_target(turns).turn) == ["AB", "AB"]


@pytest.mark.parametrize(
    ("expected", "actual", "passing"),
    [
        ("AB", "AB", MODES),
        ("", "", MODES),
        ("AA", "A", ("subset",)),
        ("A", "AA", ("superset",)),
        ("AB", "BA", ("unordered", "subset", "superset")),
        ("A", "", ("subset",)),
        ("", "A", ("superset",)),
    ],
)
def test_the_modes(expected, actual, passing):
    trace = making(*one_by_one(actual))
    scores = {
        mode: judged(ToolTrajectory(match_mode=mode.upper()), trace, *one_by_one(expected)).score for mode in MODES
    }
    assert scores == {mode: float(mode in passing) for mode in MODES}


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ({"to": {"zip": 1.0}, "n": 1}, None),
        ({"n": True, "to": {"zip": 1}}, "n is true, expected 1"),
        ({"n": 1, "to": {"zip": "1"}}, 'to.zip is "1", expected 1'),
        ({"to": {"zip": 1}, "x": None}, "n is absent, expected 1; x is null, expected absent"),
    ],
)
def test_the_argument_that_differs_is_named(arguments, fault):
    result = judged(ToolTrajectory(), making([("A", arguments)]), [("A", {"n": 1, "to": {"zip": 1}})])
    passed = Score(1, True, "The calls are the expected ones, in order. Called: A.")
    assert result == (Score(0, False, f"Wrong arguments: A ({fault}). Called: A.") if fault else passed)


@pytest.mark.parametrize(
    ("actual", "explanation"),
    [
        ("", 'Missing: A({"n": 1}), B. No tool was called.'),
        ("AX", 'Missing: B. Unexpected: X({"n": 1}). Called: A, X.'),
        ("BA", 'Out of order: B({"n": 1}), A({"n": 1}). Expected: A({"n": 1}), B. Called: B({"n": 1}), A({"n": 1}).'),
    ],
)
def test_the_explanation_names_the_calls_at_fault(actual, explanation):
    result = judged(ToolTrajectory(), making(*one_by_one(actual)), [("A", {"n": 1})], [("B", None)])
    assert result == Score(0, False, explanation)


@pytest.mark.parametrize(
    ("params", "passed"),
    [
        ({"ignore_arguments": True}, True),
        ({"ignore_keys": ["id", "rows.at"]}, True),
        ({"ignore_keys": ["A:id", "A:rows"]}, True),
        ({"ignore_keys": ["B:id", "rows.at"]}, False),
        ({"ignore_keys": ["id", "at"]}, False),
    ],
)
def test_arguments_can_be_ignored(params, passed):
    trace = making([("A", {"id": 1, "rows": [{"at": 1, "n": 5}]})])
    assert judged(ToolTrajectory(**params), trace, [("A", {"rows": [{"at": 2, "n": 5}]})]).passed is passed


@pytest.mark.parametrize(
    "params", [{"match_mode": "loose"}, {"ignore_keys": ["A:"]}, {"expected_calls": [{"tool": "A"}]}]
)
def test_bad_params_are_refused(params):
    with pytest.raises(ValidationError, match=next(iter(params))):
        ToolTrajectory(**params)


@pytest.mark.parametrize(("question", "outcomes"), [("Time?", [True, False]), (None, [None, None])])
def test_no_arguments_are_empty_ones_only_where_content_was_recorded(question, outcomes):
    trace = TraceBuilder()
    agent = trace.agent()
    ask(trace, agent, {"name": "now"}, question=question)
    trace.tool("now", agent)
    assert [judged(ToolTrajectory(), trace, [("now", each)]).passed for each in ({}, {"n": 1})] == outcomes


def test_a_lone_value_is_not_compared_with_named_arguments():
    trace = making([("A", "Leeds")])
    outcomes = [judged(ToolTrajectory(), trace, [("A", each)]).passed for each in ({"city": "Leeds"}, "Leeds", "York")]
    assert outcomes == [None, True, False]


@pytest.mark.parametrize(
    ("expected", "outcomes"),
    [("A", [None, None, None, True]), ("AB", [None] * 4), ("B", [False, False, False, None])],
)
def test_unknown_calls_skip_unless_they_cannot_matter(expected, outcomes):
    trace = TraceBuilder()
    agent = trace.agent()
    ask(trace, agent, {"name": "A", "arguments": {"n": 1}})
    trace.llm(agent, attributes={"gen_ai.response.finish_reasons": ["tool_calls"]})
    assert [judged(ToolTrajectory(match_mode=mode), trace, *one_by_one(expected)).passed for mode in MODES] == outcomes


def test_a_delegation_counts_only_when_it_is_expected():
    trace = TraceBuilder()
    trace.tool("A", trace.agent("adder", trace.tool("ask_adder", trace.agent("supervisor"))))
    assert judged(ToolTrajectory(), trace, [("A", None)]).passed
    assert judged(ToolTrajectory(), trace, [("ask_adder", None)], [("A", None)]).passed


def test_its_own_calls_stand_in_for_a_case():
    rule = ToolTrajectory(expected_calls=[{"name": "sumTool", "arguments": {"b": 3, "a": 2}}])
    assert rule.needs_case() is None
    assert judged(rule, a_run(), [("other", None)]).passed
    assert ToolTrajectory().needs_case()[0] == "expected_calls"
    assert ToolTrajectory().run(Target(a_run().read(), expected=Expected())).reason == "nothing_expected"


def test_the_cases_sequence_takes_parallel_calls_in_either_order():
    both = [("A", None), ("B", None)]
    for rule in (SequenceAdherence(), SequenceAdherence(strict=True), ToolCoverage()):
        assert judged(rule, making(both[::-1]), *one_by_one("AB")).passed
        assert judged(rule, making(*one_by_one("BA")), both).passed
    assert judged(SequenceAdherence(), making(*one_by_one("BA")), *one_by_one("AB")).score == 0.5
    assert judged(SequenceAdherence(), making(*one_by_one("BA")), [("X", None)], both).score == 2 / 3
    assert judged(SequenceAdherence(), making(both), *one_by_one("XBA")).score == 2 / 3


def orders(steps):
    return [list(chain(*order)) for order in product(*map(permutations, steps))]


def brute_force(mode, expected, actual):
    def fits(wanted, made):
        return all(a[0] == b[0] and a[1] in (None, b[1]) for a, b in zip(wanted, made, strict=True))

    wanted, made = list(chain(*expected)), list(chain(*actual))
    if mode == "subset":
        return any(fits(some, made) for some in permutations(wanted, len(made)))
    if mode != "superset" and len(wanted) != len(made):
        return False
    if mode == "strict":
        return any(fits(*both) for both in product(orders(expected), orders(actual)))
    return any(fits(wanted, some) for some in permutations(made, len(wanted)))


@st.composite
def in_some_steps(draw, items):
    steps = []
    for item in items:
        if not steps or draw(st.booleans()):
            steps.append([])
        steps[-1].append(item)
    return steps


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.data(), st.lists(st.sampled_from("AAB"), max_size=4))
def test_every_mode_agrees_with_trying_all_orders_and_all_unrecorded_arguments(data, names):
    values = [{"n": 1}, {"n": 2}]
    others = data.draw(st.permutations(names) | st.lists(st.sampled_from("AB"), max_size=4))
    expected, actual = (
        data.draw(in_some_steps([(name, data.draw(st.sampled_from([*values, None]))) for name in side]))
        for side in (names, others)
    )
    possible = [
        list(product(*([(name, value) for value in ([known] if known else [*values, {}])] for name, known in step)))
        for step in actual
    ]
    for mode in MODES:
        verdicts = {brute_force(mode, expected, truth) for truth in product(*possible)}
        result = judged(ToolTrajectory(match_mode=mode), making(*actual), *expected)
        assert (result.passed, result.reason) == (
            (verdicts.pop(), None) if len(verdicts) == 1 else (None, "content_not_captured")
        )


@settings(derandomize=True, max_examples=200, deadline=None)
@given(*[st.lists(st.sets(st.integers(0, 4), max_size=3), min_size=5, max_size=5)] * 2)
def test_no_pairing_has_more_pairs(left, right):
    partners = pair(*([Item(tuple(labels)) for labels in side] for side in (left, right)))
    assert all(left[wanted] & right[made] for made, wanted in partners.items())
    most = max(sum(bool(a & b) for a, b in zip(left, order, strict=True)) for order in permutations(right))
    assert len(set(partners.values())) == most


@settings(derandomize=True, max_examples=200, deadline=None)
@given(*[st.text("ABC", max_size=5).flatmap(in_some_steps)] * 2)
def test_steps_are_lined_up_whenever_they_can_be(expected, actual):
    def is_within(wanted, made):
        rest = iter(made)
        return all(name in rest for name in wanted)

    wanted, made = lined_up(expected, actual)
    assert wanted in orders(expected)
    assert made in orders(actual)
    assert is_within(wanted, made) == any(is_within(*both) for both in product(orders(expected), orders(actual)))


def test_thousands_of_calls_keep_their_own_partners_despite_wildcards():
    calls = [("A", {"n": number}) for number in range(2000)]
    expected = [("A", None)] * 1000 + calls[:1000]
    assert judged(ToolTrajectory(), making(calls), *([call] for call in expected)).passed
