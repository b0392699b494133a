"""Whose each call is, and in what order, when a trace has several agents, conventions or services."""

import pytest

from tests.support.spans import SECOND, TraceBuilder, export
from tracegrade.collector.model import Trace


def owned(trace):
    return {run.name: [(call.name, call.internal) for call in run.tool_calls] for run in trace.agents}


def test_a_tool_is_a_handoff_only_beside_an_agent_of_that_name():
    trace = TraceBuilder()
    root = trace.span("POST /chat")
    triage = trace.agent("triage", root)
    trace.tool("transfer_to_billing_desk", triage)
    trace.tool("transfer_to_savings", trace.agent("Billing Desk", root), {"amount": 50})
    assert owned(trace.read()) == {
        "triage": [("transfer_to_billing_desk", True)],
        "Billing Desk": [("transfer_to_savings", False)],
    }


@pytest.mark.parametrize("name", ["submit", "finish", "final_results_by_team", "ask_price"])
def test_a_tool_named_like_a_frameworks_own_is_still_the_users(name):
    trace = TraceBuilder()
    trace.tool(name, trace.agent())
    assert owned(trace.read()) == {"math_tutor": [(name, False)]}


def test_a_model_call_inside_a_tool_costs_tokens_but_is_not_the_answer():
    trace = TraceBuilder()
    agent = trace.agent()
    trace.llm(agent, "Summarise it.", "Here it is.", (10, 1))
    trace.llm(trace.tool("save", agent), "Think of a title.", "A title", (5, 1))
    read = trace.read()
    assert (read.input, read.output, read.input_tokens) == ("Summarise it.", "Here it is.", 15)


def test_a_model_call_that_failed_and_was_retried_is_two_calls_and_no_error():
    trace = TraceBuilder()
    agent = trace.agent()
    trace.llm(agent, "What is 2 + 3?", error="429")
    trace.llm(agent, "What is 2 + 3?", "It is 5.", (10, 4))
    read = trace.read()
    assert ([call.error for call in read.llm_calls], read.error, read.output) == ([True, False], False, "It is 5.")


def two_services(skew, through_a_tool):
    """A GenAI agent calls an OpenInference one over HTTP. Times are in seconds."""

    def at(span, start, end, shift=0):
        span.start_time_unix_nano = trace.spans[0].start_time_unix_nano + round((start + shift) * SECOND)
        span.end_time_unix_nano = span.start_time_unix_nano + round((end - start) * SECOND)
        return span

    trace = TraceBuilder()
    agent = at(trace.agent("front_desk"), 0, 10)
    at(trace.llm(agent, "What is 2 + 3?", "I will ask.", (10, 1)), 1, 2)
    caller = at(trace.tool("consult", agent), 3, 7) if through_a_tool else agent
    client = at(trace.span("POST", caller, kind=3), 3, 7)
    at(trace.llm(agent, "What is 2 + 3?", "It is 5.", (20, 2)), 8, 9)
    count = len(trace.spans)

    server = at(trace.span("POST /ask", client, kind=2), 3.5, 6.5, skew)
    expert = at(trace.span("run", server, {"openinference.span.kind": "AGENT", "agent.name": "expert"}), 4, 6, skew)
    at(trace.span("sumTool", expert, {"openinference.span.kind": "TOOL"}), 4, 5, skew)
    chat = {"openinference.span.kind": "LLM", "input.value": "Add 2 and 3.", "output.value": "5"}
    at(trace.span("chat", expert, chat | {"llm.token_count.prompt": 300}), 5, 6, skew)
    front = export(trace.spans[:count], "front", {"service.version": "1"})
    return Trace([export(trace.spans[count:], "back", {"service.version": "2"}), front])


@pytest.mark.parametrize("through_a_tool", [True, False])
@pytest.mark.parametrize("skew", [0, -3600, -3, 5, 3600])
def test_two_services_and_two_conventions_make_one_run_whatever_their_clocks_say(skew, through_a_tool):
    read = two_services(skew, through_a_tool)
    assert (read.service, read.version, read.input, read.output) == ("front", "1", "What is 2 + 3?", "It is 5.")
    assert [(run.name, run.service, run.version, run.input, run.output) for run in read.agents] == [
        ("front_desk", "front", "1", "What is 2 + 3?", "It is 5."),
        ("expert", "back", "2", "Add 2 and 3.", "5"),
    ]
    assert [call.input_tokens for call in read.llm_calls] == [10, 300, 20]
    assert [(call.name, call.internal) for call in read.tool_calls] == [("consult", True)] * through_a_tool + [
        ("sumTool", False)
    ]
    assert (read.start_time, read.duration_ms) == (read.span.start, 10_000)


def test_work_taken_from_a_queue_keeps_its_late_start():
    trace = TraceBuilder()
    sent = trace.span("publish", kind=4)
    worker = TraceBuilder(sent.start_time_unix_nano + 60 * SECOND)
    worker.id = trace.id
    worker.agent(parent=sent, kind=5)
    assert Trace([trace.export(), worker.export(service="worker")]).duration_ms == 60_000.5
