import pytest

from tests.evaluators.test_content_rules import cut_at
from tests.support.spans import TraceBuilder, a_run
from tracegrade.evaluators.expected import Expected
from tracegrade.evaluators.outcomes import Score
from tracegrade.evaluators.rules.content import ContentCoverage, LengthCompliance
from tracegrade.evaluators.rules.matches import ContainsMatch, ExactMatch
from tracegrade.evaluators.targets import Target


def replied(reply, expected=None, trace=None):
    """As a suite sees it: the agent's reply stands in for whatever the trace recorded."""
    read = (trace or a_run()).read()
    read.output = reply
    return Target(read, expected=Expected(answer=expected))


@pytest.mark.parametrize(
    ("rule", "expected", "reply", "passed"),
    [
        (ExactMatch(), "a\nb\n", " a\r\nb", True),
        (ExactMatch(), "caf\u00e9", "cafe\u0301", True),
        (ExactMatch(), "Yes", "yes", False),
        (ExactMatch(), "", "", True),
        (ExactMatch(), "", "Hello", False),
        (ExactMatch(case_sensitive=False), "Straße", "STRASSE", True),
        (ExactMatch(strip_whitespace=False), "5", "5 ", False),
        (ExactMatch(expected="own"), "the case's", "own", True),
        (ContainsMatch(), "straße\r\n5\n", "In STRASSE\n5.", True),
        (ContainsMatch(), "cafe", "cafe\u0301", False),
        (ContainsMatch(case_sensitive=True), "Five", "five", False),
        (ContainsMatch(), "5", "", False),
    ],
)
def test_matching(rule, expected, reply, passed):
    result = rule.run(replied(reply, expected))
    assert (result.score, result.passed) == (float(passed), passed)


def test_the_first_difference_is_shown():
    result = ExactMatch(expected="It is 6.").run(Target(a_run().read()))
    assert result == Score(0, False, 'The answer differs at character 7: expected "It is 6.", got "It is 5.".')


@pytest.mark.parametrize(("rule", "expected"), [(ExactMatch, None), (ContainsMatch, None), (ContainsMatch, " ")])
def test_with_nothing_to_look_for_nothing_passes(rule, expected):
    assert rule().run(replied("Hello", expected)).reason == "nothing_expected"
    assert rule(expected=expected).needs_case()[0] == "expected"
    assert rule(expected="Hello").needs_case() is None


def test_a_cut_answer_is_scored_only_if_the_rest_cannot_matter():
    answer = "Start. " + "word " * 40 + "End."
    target = Target(cut_at(60, answer).read())
    rules = (
        ExactMatch(expected=answer),
        ExactMatch(expected="No"),
        *(ContainsMatch(expected=each) for each in ("Start", "End")),
    )
    assert [rule.run(target).passed for rule in rules] == [None, False, True, None]


def no_agent():
    trace = TraceBuilder()
    trace.span("POST /chat")
    return trace


@pytest.mark.parametrize("trace", [a_run(question=None, answer=None), cut_at(60, "word " * 40), no_agent()])
def test_the_reply_is_the_answer_whatever_the_trace_recorded(trace):
    rules = ExactMatch(), ContainsMatch(), LengthCompliance(), ContentCoverage(required_strings=["5"])
    assert [rule.run(replied("It is 5.", "It is 5.", trace)).passed for rule in rules] == [True] * 4
    assert [rule.run(replied("", "It is 5.", trace)).passed for rule in rules] == [False] * 4
