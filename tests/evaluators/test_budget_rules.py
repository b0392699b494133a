import pytest

from tests.support.spans import EPOCH, SECOND, TraceBuilder, a_run
from tracegrade.evaluators.expected import Expected
from tracegrade.evaluators.outcomes import Score
from tracegrade.evaluators.rules.budgets import CostBudget, IterationEfficiency, LatencyPerformance, TokenEfficiency
from tracegrade.evaluators.targets import Target, conversation_target, targets

PRICES = {"small-model": {"input": 100, "output": 200, "cached_input": 10}}


def outcome(rule, trace, level="trace"):
    (target,) = targets(trace.read(), level)
    return rule.run(target)


def using(*tokens, attributes=None):
    trace = TraceBuilder()
    agent = trace.agent()
    for counts in tokens:
        trace.llm(agent, tokens=counts, attributes=attributes)
    return trace


@pytest.mark.parametrize(("seconds", "score"), [(1, 1), (30, 1), (45, 0.5), (60, 0), (600, 0)])
@pytest.mark.parametrize("level", LatencyPerformance.levels)
def test_the_score_falls_to_nothing_at_twice_the_limit(seconds, score, level):
    trace = using((1, 1))
    for span in trace.spans:
        span.start_time_unix_nano, span.end_time_unix_nano = EPOCH, EPOCH + seconds * SECOND
    result = outcome(LatencyPerformance(), trace, level)
    assert (result.score, result.passed) == (score, score == 1)


def test_an_unknown_duration_is_not_a_short_one():
    trace = TraceBuilder()
    trace.agent().end_time_unix_nano = 0
    assert outcome(LatencyPerformance(), trace).reason == "duration_unknown"


def test_tokens_are_summed_over_calls_and_turns():
    rule = TokenEfficiency(max_tokens=100)
    assert outcome(rule, using((60, 10), (50, 5))) == Score(
        0.75, False, "Used 125 tokens, over the limit of 100 tokens."
    )
    assert [rule.run(call).passed for call in targets(using((60, 10), (100, 1)).read(), "llm")] == [True, False]
    assert rule.run(conversation_target([using((70, 5)).read(), using((70, 5)).read()])).score == 0.5


@pytest.mark.parametrize("lacking", [(None, None), (5, None), (None, 5), (0, 0)])
@pytest.mark.parametrize("rule", [TokenEfficiency(max_tokens=1000), CostBudget(prices=PRICES)])
def test_partly_recorded_tokens_can_fail_but_not_pass(rule, lacking):
    assert outcome(rule, using((10, 10), lacking)).reason == "tokens_unknown"
    over = outcome(rule, using((1500, 0), lacking))
    assert over.passed is False
    assert "at least" in over.explanation


def test_a_refused_request_that_was_tried_again_used_no_tokens():
    trace = TraceBuilder()
    agent = trace.agent()
    trace.llm(agent, error="429")
    trace.llm(agent, tokens=(10, 4))
    assert outcome(TokenEfficiency(), trace).explanation == "Used 14 tokens, within the limit of 10,000 tokens."


@pytest.mark.parametrize("rule", [TokenEfficiency(), IterationEfficiency(), CostBudget()])
def test_no_model_call_is_not_thrift(rule):
    assert outcome(rule, using()).reason == "no_llm_calls"


def test_each_agent_has_its_own_iterations():
    trace = using((1, 1), (1, 1), (1, 1))
    trace.llm(trace.agent("helper", trace.spans[0]))
    rule = IterationEfficiency(max_iterations=2)
    assert [rule.run(run).score for run in targets(trace.read(), "agent")] == [0.5, 1]
    assert outcome(rule, trace) == Score(0, False, "Made 4 model calls, over the limit of 2 model calls.")


@pytest.mark.parametrize(
    ("rule", "flag", "case"),
    [
        (LatencyPerformance, "use_task_constraint", Expected(max_latency_ms=0.1)),
        (TokenEfficiency, "use_context_constraint", Expected(max_tokens=7)),
        (IterationEfficiency, "use_context_constraint", Expected(max_iterations=0)),
    ],
)
def test_a_cases_limit_comes_first_unless_the_flag_is_off(rule, flag, case):
    trace = a_run().read()
    assert rule().run(Target(trace, expected=case)).score == 0
    assert rule(**{flag: False}).run(Target(trace, expected=case)).score == 1
    assert rule().run(Target(trace, expected=Expected())).score == 1


@pytest.mark.parametrize(("read", "cached", "cost"), [(1000, None, "0.12"), (1000, 800, "0.048"), (200, 800, "0.048")])
def test_cache_reads_have_their_own_price(read, cached, cost):
    trace = using((read, 100), attributes={"gen_ai.usage.cache_read.input_tokens": cached})
    assert outcome(CostBudget(prices=PRICES), trace).explanation.startswith(f"Cost {cost} USD,")


def test_a_cost_exactly_at_the_limit_passes():
    assert outcome(CostBudget(max_cost_usd=0.3, prices=PRICES), using((1000, 0), (2000, 0))).passed


def test_the_list_price_is_used_unless_one_is_given():
    trace = using((1_000_000, 0), attributes={"gen_ai.request.model": "gpt-4o-mini-2024-07-18"})
    assert outcome(CostBudget(), trace).score == pytest.approx(0.5)
    assert outcome(CostBudget(prices={"gpt-4o-mini-2024-07-18": {"input": 0, "output": 0}}), trace).passed


def test_a_model_with_no_price_is_not_free():
    skip = outcome(CostBudget(), using((10, 10)))
    assert skip.reason == "price_unknown"
    assert "small-model" in skip.explanation
