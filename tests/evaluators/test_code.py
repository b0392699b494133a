import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from textwrap import indent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.spans import TraceBuilder, a_run
from tracegrade.evaluators.code import bridge
from tracegrade.evaluators.code.evaluator import CodeEvaluator
from tracegrade.evaluators.code.spec import CodeSpec
from tracegrade.evaluators.evaluator import Unusable
from tracegrade.evaluators.expected import Expected
from tracegrade.evaluators.outcomes import Score, Skip
from tracegrade.evaluators.targets import targets

MANUAL = (Path(__file__).parents[2] / "docs/code-evaluators.md").read_text()


def function(body, takes="trace"):
    return f"def evaluate({takes}):\n{indent(body, '    ')}"


def evaluator(source, level="trace", declared=None, **params):
    spec = CodeSpec(source=source, level=level, params=declared or {})
    spec.check()
    return CodeEvaluator(spec, spec.params_model()(**params))


def outcome(body, trace=None, **params):
    [only] = evaluator(function(body), **params).run(targets((trace or a_run()).read(), "trace"))
    return only


def model_calls(*answers):
    trace = TraceBuilder()
    agent = trace.agent()
    for answer in answers:
        trace.llm(agent, "Hi", answer)
    return trace.read()


def test_the_manuals_example():
    source = re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1]
    few_calls = evaluator(source, declared={"max_calls": {"type": "integer", "default": 3}}, max_calls=1)
    assert few_calls.run(targets(a_run(["add", "show"]).read(), "trace")) == [Score(0.5, False, "Called add, show.")]
    assert few_calls.run(targets(a_run([]).read(), "trace")) == [Skip("skipped_by_code", "No tool was called.")]


def test_the_python_that_the_manual_promises_runs():
    modules = re.findall(r"`(\w+)`", re.search(r"\| Modules \|.*", MANUAL)[0])
    body = f"""import {", ".join(modules)}
@dataclasses.dataclass
class Word:
    text: str
try:
    int(trace.output)
except ValueError:
    words = [Word(text) for text in re.findall(r"\\w+", trace.output)]
match sorted(words, key=lambda word: word.text):
    case [first, *_]:
        return EvalResult(1, f"{{first.text}} of {{sum(len(word.text) for word in words)}}")"""
    assert outcome(body) == Score(1, True, "5 of 5")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("0.5", Score(0.5, True, "evaluate returned 0.5.")),
        ("0.49", Score(0.49, False, "evaluate returned 0.49.")),
        ("True", Score(1, True, "evaluate returned True.")),
        ("{'score': 0.9, 'explanation': 'Close.', 'passed': False}", Score(0.9, False, "Close.")),
        ("EvalResult(0.2, passed=True, explanation='x' * 10**7)", Score(0.2, True, "x" * 8000)),
        ("EvalResult.skip('Why.')", Skip("skipped_by_code", "Why.")),
        ("{'skip': 'Why.'}", Skip("skipped_by_code", "Why.")),
    ],
)
def test_what_may_be_returned(value, expected):
    assert outcome(f"return {value}") == expected


def test_the_threshold_decides_for_a_number_and_not_for_a_bool():
    assert (outcome("return 0.7", threshold=0.8).passed, outcome("return False", threshold=0).passed) == (False, False)


@pytest.mark.parametrize(
    "value",
    [
        *("None", "1.5", "-1", "'0.5'", "[1]", "{}", "{'score': '1'}", "{'score': 1, 'pass': False}"),
        *("{'score': 1, 'passed': 'no'}", "{'skip': 'a', 'score': 1}", "{'skip': None}"),
    ],
)
def test_anything_else_is_an_error_that_shows_it(value):
    result = outcome(f"return {value}")
    assert result.reason == "evaluator_failed"
    assert result.explanation.startswith(f"evaluate returned {value}. ")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.floats() | st.floats(0, 1))
def test_a_number_is_a_score_only_from_0_to_1(number):
    assert outcome(f"return float('{number}')").score == (number if 0 <= number <= 1 else None)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (function("return ("), "Line 2: SyntaxError"),
        (function("x = 1\nyield x"), "Line 3: .* yield"),
        (function("del trace"), "Line 2: .* 'del'"),
        (function("x = 1\nimport numpy"), "Line 3: .*numpy"),
        ("\nLIMIT = 1 / 0\n" + function("return 1"), "Line 2: ZeroDivisionError"),
        ("def score(trace): return 1", "function named evaluate"),
        ("async " + function("return 1"), "not async def"),
        (function("return 1", ""), "needs a first parameter"),
        (function("return 1", "trace, limit"), "takes 'limit'. Declare it"),
        (function("return 1", "trace, *, llm_span"), "takes 'llm_span'"),
        ("\0", "null bytes"),
        pytest.param("-" * 40_000 + "1", "nested too deeply", id="deep"),
    ],
)
def test_unusable_source_is_refused_at_save(source, message):
    with pytest.raises(Unusable, match=message) as refusal:
        evaluator(source)
    assert refusal.value.field == "source"


@pytest.mark.parametrize(("name", "field"), [("limit", "source"), ("trace", "params"), ("threshold", "params")])
def test_a_declared_param_must_be_taken_and_have_a_free_name(name, field):
    with pytest.raises(Unusable, match=name) as refusal:
        evaluator(function("return 1"), declared={name: {}})
    assert refusal.value.field == field


@pytest.mark.parametrize(
    ("level", "takes", "text", "expected"),
    [
        ("trace", "run: Trace, task: Task = None", "run.get_tool_calls()[0].arguments", "{'a': 2, 'b': 3}"),
        ("trace", "run, **others", "others['threshold']", "0.5"),
        ("agent", "agent, trace", "agent.steps[1].tool_name + trace.output", "sumToolIt is 5."),
        ("llm", "trace: LLMSpan", "trace.input[0].content", "What is 2 + 3?"),
        ("llm", "call", "call.metrics.token_usage.total_tokens", "14"),
        ("session", "chat", "chat.turns[0].get_llm_calls(include_nested=False)[0].model", "small-model"),
    ],
)
def test_each_level_is_handed_its_objects(level, takes, text, expected):
    code = evaluator(function(f"return EvalResult(1, str({text}))", takes), level)
    assert code.run(targets(a_run().read(), level)) == [Score(1, True, expected)]


def test_expected_is_none_without_a_case():
    code = evaluator(function("return trace.output == expected.answer if expected else skip('')", "trace, expected"))
    [target] = targets(a_run().read(), "trace")
    results = code.run([target, replace(target, expected=Expected("It is 5."))])
    assert [result.score for result in results] == [None, 1]


def test_missing_data_skips_once_it_is_read_even_inside_try():
    silent = a_run(question=None, answer=None)
    caught = "try:\n    trace.output\nexcept Exception:\n    pass\nreturn 1"
    assert outcome(caught, silent).reason == "content_not_captured"
    assert outcome("return 1 if trace.spans else trace.output", silent).score == 1


def test_a_foregone_outcome_stands():
    health_check = TraceBuilder()
    health_check.span("GET /health")
    assert outcome("return 1", health_check).reason == "not_an_agent_run"


@pytest.mark.parametrize(
    ("statement", "reason", "explanation"),
    [
        ("{}['key']", "evaluator_failed", "Line 4: KeyError"),
        ("call.get_user_messages(1)", "evaluator_failed", "Line 4: TypeError"),
        ("call._call", "evaluator_failed", "Line 4: AttributeError"),
        ("call._said_by('user')", "evaluator_failed", "Line 4: AttributeError"),
        ("open('notes.txt')", "evaluator_failed", "Line 4: PermissionError"),
        ("os.environ['HOME']", "evaluator_failed", "not supported"),
        ("'x' * 10**10", "evaluator_failed", "MemoryError"),
        ("evaluate(call)", "evaluator_failed", "RecursionError"),
        (r"re.match(r'(a*)*(?=b)\1', 'a' * 5000)", "evaluator_failed", "backtracking"),
        ("raise ValueError('x' * 10**6)", "evaluator_failed", "Line 4: ValueError"),
        ("return [0] * 10**5", "evaluator_failed", "returned [0, 0"),
        ("return 10**9999", "evaluator_failed", "a huge number"),
        ("while True: print('x' * 1000)", "timeout", "timeout_seconds (0.3)"),
        ("while True: call.get_user_messages()", "timeout", "timeout_seconds (0.3)"),
        ("while True: time.sleep(60)", "timeout", "timeout_seconds (0.3)"),
    ],
)
def test_bad_code_spoils_only_its_own_result(statement, reason, explanation, capfd):
    source = "import os, re, time\n" + function(f"if call.output == 'bad':\n    {statement}\nreturn 1", "call")
    code = evaluator(source, "llm", timeout_seconds=0.3 if reason == "timeout" else 10)
    before, bad, after = code.run(targets(model_calls("good", "bad", "good"), "llm"))
    assert (before.score, bad.reason, after.score) == (1, reason, 1)
    assert explanation in bad.explanation
    assert len(bad.explanation) < 1100
    assert capfd.readouterr().out == ""


def test_code_that_keeps_timing_out_is_not_tried_on_the_rest_of_the_trace():
    code = evaluator(function("while True: pass"), "llm", timeout_seconds=0.01)
    results = code.run(targets(model_calls(*["Hello"] * 12), "llm"))
    assert {result.reason for result in results} == {"timeout"}
    assert [result.explanation.startswith("Not tried") for result in results] == [False] * 10 + [True] * 2


def test_reading_too_many_objects_is_an_error(monkeypatch):
    monkeypatch.setattr(bridge, "MAX_OBJECTS", 2)
    assert "objects of the trace" in outcome("return bool(trace.spans)").explanation


def test_nothing_carries_over_between_results_or_threads():
    body = "seen.append(call.output)\ntrace.get_llm_calls().pop()\nreturn skip(f'{seen} {len(trace.get_llm_calls())}')"
    code = evaluator("seen = []\n" + function(body, "call, trace"), "llm")
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(code.run, [targets(model_calls(f"a{n}", f"b{n}"), "llm") for n in range(16)]))
    assert [[each.explanation for each in pair] for pair in results] == [
        [f"['a{n}'] 2", f"['b{n}'] 2"] for n in range(16)
    ]


def test_honest_code_may_read_a_large_trace_call_by_call():
    trace = model_calls(*["Hello"] * 1200)
    body = "return sum(len(call.get_user_messages()) for call in trace.get_llm_calls()) == 1200"
    assert evaluator(function(body)).run(targets(trace, "trace"))[0].passed
    results = evaluator(function("return bool(call.input)", "call"), "llm").run(targets(trace, "llm"))
    assert [result.score for result in results] == [1] * 1200
