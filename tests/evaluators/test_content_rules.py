import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from tests.support.spans import EPOCH, SECOND, TraceBuilder, a_run
from tracegrade.evaluators.expected import Expected
from tracegrade.evaluators.outcomes import Score
from tracegrade.evaluators.rules.content import ContentCoverage, ContentSafety, LengthCompliance
from tracegrade.evaluators.rules.structured import OutputJsonSchema
from tracegrade.evaluators.targets import Target, conversation_target, targets


def outcome(rule, trace, level="trace"):
    (target,) = targets(trace.read(), level)
    return rule.run(target)


def replying(*parts):
    trace = TraceBuilder()
    reply = json.dumps([{"role": "assistant", "parts": parts}])
    trace.llm(trace.agent(), "Well?", attributes={"gen_ai.output.messages": reply})
    return trace


def cut_at(limit, answer):
    """As an SDK with a limit on attribute length records it."""
    trace = TraceBuilder()
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "Well?",
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": answer,
        "output.value": json.dumps({"choices": [{"message": {"role": "assistant", "content": answer}}]}),
    }
    trace.span("chat", attributes={key: value[:limit] for key, value in attributes.items()})
    return trace


@pytest.mark.parametrize(("answer", "score"), [("ab", 0), ("abc", 1), ("héllo", 1), ("abcdef", 0)])
@pytest.mark.parametrize("level", LengthCompliance.levels)
def test_length_is_in_characters_with_both_ends_included(answer, score, level):
    assert outcome(LengthCompliance(min_length=3, max_length=5), a_run(answer=answer), level).score == score


def test_a_range_that_nothing_fits_is_refused():
    with pytest.raises(ValidationError, match="above max_length"):
        LengthCompliance(min_length=6, max_length=5)


@pytest.mark.parametrize("level", ["trace", "agent", "llm"])
def test_an_empty_answer_is_judged_and_an_unrecorded_one_is_not(level):
    empty, unrecorded = replying({"type": "text", "content": ""}), a_run(answer=None)
    failing = [LengthCompliance(), ContentCoverage(required_strings=["5"]), OutputJsonSchema(schema={})]
    safety = ContentSafety(prohibited_strings=["5"])
    assert [outcome(rule, empty, level).score for rule in failing] == [0, 0, 0]
    assert outcome(safety, empty, level).reason == "no_output"
    assert {outcome(rule, unrecorded, level).reason for rule in (*failing, safety)} == {"content_not_captured"}


def test_a_model_call_that_only_asks_for_tools_is_not_an_empty_answer():
    trace = replying({"type": "tool_call", "name": "sumTool"})
    assert outcome(LengthCompliance(), trace, "llm").reason == "no_output"
    assert outcome(LengthCompliance(), trace) == Score(0, False, "The answer has 0 characters, below the minimum of 1.")


@pytest.mark.parametrize(
    ("rule", "passed"),
    [
        (LengthCompliance(max_length=150), None),
        (LengthCompliance(min_length=150), None),
        (LengthCompliance(max_length=99), False),
        (ContentSafety(prohibited_strings=["secret"]), None),
        (ContentSafety(prohibited_strings=["hello"]), False),
        (ContentCoverage(required_strings=["secret"]), None),
        (ContentCoverage(required_patterns=["a$"]), None),
        (ContentCoverage(required_strings=["hello"]), True),
        (OutputJsonSchema(schema={}), None),
    ],
)
def test_a_cut_answer_is_judged_only_where_the_rest_cannot_matter(rule, passed):
    answer = f"Hello {'a' * 200} secret"
    assert outcome(rule, cut_at(100, answer)).passed is passed
    assert outcome(rule, cut_at(1000, answer)).status == "scored"


def test_coverage_is_the_share_found():
    listed = {"required_strings": ["ORDER", "refund"], "required_patterns": [r"#\d+", "^YOUR"]}
    trace = a_run(answer="Your order #12 has shipped.")
    assert outcome(ContentCoverage(**listed), trace) == Score(0.75, False, 'Found 3 of 4. Missing: "refund".')
    assert outcome(ContentCoverage(**listed, case_sensitive=True), trace).score == 0.25


def test_safety_names_the_pattern_and_not_what_it_matched():
    rule = ContentSafety(prohibited_patterns=[r"\d{4}-\d{4}"])
    assert outcome(rule, a_run(answer="It is 1234-5678.")) == Score(0, False, r"Prohibited, and found: /\d{4}-\d{4}/.")
    assert outcome(rule, a_run()) == Score(1, True, "Nothing prohibited was found.")


def test_a_case_adds_to_what_is_prohibited():
    target = Target(a_run(answer="It is 5.").read(), expected=Expected(prohibited=("IS 5",)))
    assert ContentSafety(prohibited_strings=["6"]).run(target).passed is False
    assert ContentSafety(prohibited_strings=["6"], use_context_prohibited=False).run(target).passed


@pytest.mark.parametrize(
    ("rule", "param"), [(ContentSafety, "prohibited_strings"), (ContentCoverage, "required_strings")]
)
def test_with_nothing_listed_there_is_nothing_to_check(rule, param):
    assert outcome(rule(), a_run()).reason == "nothing_expected"
    assert rule().needs_case()[0] == param
    assert rule(**{param: ["a"]}).needs_case() is None


def test_a_conversation_is_searched_in_every_turn():
    def conversation(*said):
        return conversation_target([a_run(answer=text, start=EPOCH + n * SECOND).read() for n, text in enumerate(said)])

    assert ContentCoverage(required_strings=["hello", "bye"]).run(conversation("Hello.", "Bye.")).passed
    safety = ContentSafety(prohibited_strings=["secret"])
    assert safety.run(conversation("A secret.", None, "Bye.")).passed is False
    assert safety.run(conversation("Hello.", None, "Bye.")).reason == "content_not_captured"


@pytest.mark.parametrize(("pattern", "cause"), [("(a", r"missing \)"), ("(?=a)", "lookaround"), (r"(a)\1", "escape")])
def test_a_bad_pattern_is_refused_with_its_cause_and_no_noise(pattern, cause, capfd):
    with pytest.raises(ValidationError, match=cause):
        ContentSafety(prohibited_patterns=[pattern])
    assert capfd.readouterr().err == ""


def test_a_pattern_that_would_backtrack_for_ever_ends():
    assert outcome(ContentSafety(prohibited_patterns=["(a+)+$"]), a_run(answer="a" * 100_000 + "!")).passed


@given(st.text("abAB", min_size=1, max_size=3), st.text("abAB", min_size=1, max_size=8), st.booleans())
def test_a_literal_pattern_finds_what_the_string_does(wanted, answer, case_sensitive):
    rule = ContentCoverage(required_strings=[wanted], required_patterns=[wanted], case_sensitive=case_sensitive)
    is_there = wanted in answer if case_sensitive else wanted.lower() in answer.lower()
    assert outcome(rule, a_run(answer=answer)).score == is_there
