import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.spans import EPOCH, SECOND, a_run
from tracegrade.collector.model import Message
from tracegrade.evaluators.judge.catalogue import JUDGES
from tracegrade.evaluators.judge.judge import Judge
from tracegrade.evaluators.judge.spec import JudgeSpec
from tracegrade.evaluators.judge.template import Prompt
from tracegrade.evaluators.judge.tokens import estimate_tokens
from tracegrade.evaluators.targets import conversation_target, targets
from tracegrade.evaluators.views.cutting import Listing, shortened
from tracegrade.evaluators.views.turns import TraceView

texts = st.builds(str.__mul__, st.sampled_from(["word ", "7", "漢", '{"a":', "🎉", "\n"]), st.integers(0, 4000))


def judge(spec, **params):
    return Judge(spec, spec.params_model()(**params))


@pytest.mark.parametrize(
    ("text", "counted"),  # by cl100k_base
    [
        ("Please book the cheapest flight to Lisbon tomorrow.", 9),
        ("请帮我查询明天从北京到上海的航班，并预订最便宜的一班。", 31),  # noqa: RUF001
        ('{"id":"c4ec4eac-a659-4d30","total":1042.75}', 23),
    ],
)
def test_the_estimate_is_high_but_not_wild(text, counted):
    assert counted <= estimate_tokens(text) <= 2 * counted


@settings(max_examples=60, deadline=None)
@given(texts, texts, st.lists(texts, max_size=8), st.integers(1, 9000))
def test_a_prompt_fits_or_is_refused(question, answer, earlier, context):
    (target,) = targets(a_run(question=f"Q{question}", answer=f"A{answer}").read(), "trace")
    target = replace(target, earlier=[Message("user", text) for text in earlier])
    spec = JudgeSpec(prompt="{trace.history} {trace.input} {trace.output} {trace.format_evidence()} {trace.output}")
    prompt = judge(spec, max_tokens=100).prepare(target, context)
    if isinstance(prompt, Prompt):
        assert estimate_tokens(prompt.text) + 100 <= context
        assert prompt == judge(spec).prepare(target, None) or " cut ...]" in prompt.data
    else:
        assert prompt.reason == "judge_context_exceeded" and context < 1000


@given(st.lists(st.integers(0, 3000), min_size=1, max_size=40), st.integers(200, 9000), st.booleans())
def test_a_cut_list_accounts_for_every_item(lengths, limit, favour_ends):
    listing = Listing.of(("x" * length for length in lengths), favoured=(len(lengths) - 1, 0) if favour_ends else ())
    text = shortened(listing, limit)
    following = 1
    for number, left_out in re.findall(r"^(\d+)\. |(\d+) items? cut", text, re.MULTILINE):
        assert not number or int(number) == following
        following += int(left_out or 1)
    assert following == len(lengths) + 1 and len(text) <= limit


def test_the_question_and_the_answer_outlast_the_history_and_the_evidence():
    question, answer = "Why is that so? " * 100 + "Tell me.", "Because it is. " * 200 + "That is all."
    (target,) = targets(a_run(["lookup"] * 500, question=question, answer=answer).read(), "trace")
    earlier = [Message("user", f"Request {number}.") for number in range(2000)]
    data = judge(JUDGES["groundedness"][1]).prepare(replace(target, earlier=earlier), 5000).data
    assert question in data and answer in data
    assert re.search(r"1\. user: Request 0\.\n\[\.\.\. [\d,]+ messages cut \.\.\.\]\n", data)
    assert "Request 1999." in data and "items cut ...]" in data and "500. lookup" in data


def test_a_long_conversation_keeps_its_first_turn_and_its_latest():
    turns = [a_run(question=f"Request {number}.", start=EPOCH + number * SECOND).read() for number in range(200)]
    data = judge(JUDGES["goal_completion"][1]).prepare(conversation_target(turns), 4000).data
    first, *latest = map(int, re.findall(r"Request (\d+)", data))
    assert first == 0 and len(latest) > 10 and latest == list(range(200 - len(latest), 200))
    assert f"[... {199 - len(latest)} turns cut ...]" in data


def test_with_no_known_context_a_placeholder_still_has_a_limit():
    (target,) = targets(a_run(answer="a" * 100_000).read(), "trace")
    data = judge(JudgeSpec(prompt="{trace.output}")).prepare(target, None).data
    assert len(data) <= 60_000 and f"[... {100_000 - data.count('a') + 2:,} characters cut ...]" in data


def test_the_whole_trace_is_read_once_for_all_of_its_model_calls(monkeypatch):
    trace = a_run()
    for _ in range(5):
        trace.llm(trace.spans[0], "Again?", "Yes.")
    spec = JudgeSpec(level="llm", prompt="{trace.format_evidence()}")
    spec.check()
    readings, original = [], TraceView.format_evidence
    monkeypatch.setattr(TraceView, "format_evidence", lambda view: readings.append(1) or original(view))
    prompts = {judge(spec).prepare(target, None).data for target in targets(trace.read(), "llm")}
    assert prompts == {'1. sumTool({"a":2,"b":3}) returned: 5'} and len(readings) == 1
