import os

import pytest

from tests.support.spans import TraceBuilder
from tracegrade.evaluators.targets import targets


def reasons(trace, level="trace", agents=()):
    return [target.foregone and target.foregone.reason for target in targets(trace.read(), level, agents)]


def test_three_agents_and_five_calls_give_one_three_and_five_targets():
    trace = TraceBuilder()
    top = trace.agent("top")
    first, second = trace.agent("first", top), trace.agent("second", top)
    for agent in (first, first, second, second, top):
        trace.llm(agent)
    assert [len(reasons(trace, level)) for level in ("trace", "agent", "llm")] == [1, 3, 5]
    assert [reasons(trace, level, ["first"]) for level in ("agent", "llm")] == [[None], [None, None]]
    assert reasons(trace, "agent", ["absent"]) == ["no_matching_agent"]


@pytest.mark.parametrize("level", ["trace", "agent", "llm"])
def test_the_common_skips_come_in_order(level):
    health_check, headless, locked_out = TraceBuilder(), TraceBuilder(), TraceBuilder()
    health_check.span("GET /health", os.urandom(8))
    headless.llm(os.urandom(8), error="401")
    locked_out.llm(locked_out.agent(), error="401")
    assert reasons(health_check, level) == ["not_an_agent_run"]
    assert reasons(headless, level) == ["incomplete_trace"]
    assert reasons(locked_out, level) == ["agent_unavailable"]


def test_a_model_failure_that_was_retried_skips_only_that_call():
    trace = TraceBuilder()
    agent = trace.agent()
    trace.llm(agent, error="429")
    trace.llm(agent, "Hi", "Hello")
    assert (reasons(trace), reasons(trace, "llm")) == ([None], ["agent_unavailable", None])


def test_an_llm_evaluator_with_no_calls_leaves_one_skip():
    trace = TraceBuilder()
    trace.agent()
    assert reasons(trace, "llm") == ["no_llm_calls"]
