"""Ways of recording a run that no recording shows."""

import json

import pytest
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

from tests.support.spans import TraceBuilder, key_values, said
from tracegrade.collector.dialects.reprs import from_repr
from tracegrade.collector.model import Document, Trace

DETAILS = "gen_ai.client.inference.operation.details"
CONTENT = {
    "gen_ai.system_instructions": [{"type": "text", "content": "Be brief."}],
    "gen_ai.input.messages": [said("user", "Hello."), said("assistant", "Hi."), said("user", "What is 2 + 3?")],
    "gen_ai.output.messages": [said("assistant", "It is 5.")],
}


def lines(messages):
    return [(message.role, message.content) for message in messages]


def calls(trace):
    return [(call.name, call.arguments, call.result, call.error) for call in trace.tool_calls]


def ballerina(trace, operation, subject, parent, values, **fields):
    attributes = {f"gen_ai.{key}": v if isinstance(v, str) else json.dumps(v) for key, v in values.items()}
    attributes |= {"span.type": "ai", "gen_ai.operation.name": operation, **fields.pop("tags", {})}
    return trace.span(f"{operation} {subject}", parent, attributes, **fields)


def ballerina_agent(trace, question, answer):
    root = trace.span("post /chat", attributes={"http.status_code": "201"}, kind=2)
    values = {"agent.name": "Parcel Desk", "conversation.id": "s-1", "input.messages": question}
    return ballerina(trace, "invoke_agent", "Parcel Desk", root, values | {"output.messages": answer})


def test_a_later_ballerina_turn_reads_as_that_turn():
    def asks(parcel):
        call = {"name": "track", "arguments": {"parcel": parcel}, "id": f"c{parcel}"}
        return {"role": "assistant", "content": None, "toolCalls": [call]}

    def chat(messages, reply):
        values = {"request.model": "small", "request.temperature": 0.7, "input.messages": messages}
        values |= {"output.messages": reply, "usage.input_tokens": 40, "usage.output_tokens": 6}
        ballerina(trace, "chat", "small", agent, values | {"input.tools": [{"name": "track", "description": "Finds"}]})

    session = [
        {"role": "system", "content": "Track parcels."},
        {"role": "user", "content": "Where is 1?"},
        asks(1),
        {"role": "function", "name": "track", "content": "Leeds", "id": "c1"},
        {"role": "assistant", "content": "In Leeds."},
        {"role": "user", "content": "And 2?"},
    ]
    trace = TraceBuilder()
    agent = ballerina_agent(trace, "And 2?", "In York.")
    chat(session, asks(2))
    values = {"tool.name": "track", "tool.arguments": {"parcel": 2}, "tool.output": "York"}
    ballerina(trace, "execute_tool", "track", agent, values)
    result = {"role": "function", "name": "track", "content": "York", "id": "c2"}
    chat([*session, asks(2), result], {"role": "assistant", "content": "In York."})

    read = trace.read()
    assert (read.input, read.output, read.session_id, read.error) == ("And 2?", "In York.", "s-1", False)
    assert (read.input_tokens, read.output_tokens) == (80, 12)
    assert [run.name for run in read.agents] == ["Parcel Desk"]
    assert calls(read) == [("track", {"parcel": 2}, "York", False)]
    assert lines(read.history) == [
        ("user", "Where is 1?"),
        ("assistant", None),
        ("tool", "Leeds"),
        ("assistant", "In Leeds."),
    ]
    first = read.llm_calls[0]
    assert (first.temperature, first.system_prompt, first.offered_tools[0].name) == (0.7, "Track parcels.", "track")


@pytest.mark.parametrize("text", ['{"parcel": 2, "text": "late"}', '[{"cut', "42"])
def test_a_ballerina_question_and_answer_are_text_even_when_they_look_like_json(text):
    trace = TraceBuilder()
    ballerina_agent(trace, text, text)
    read = trace.read()
    assert (read.input, read.output, read.content) == (text, text, "captured")


def test_building_a_ballerina_agent_is_not_a_run():
    trace = TraceBuilder()
    ballerina(trace, "create_agent", "Desk", None, {"agent.name": "Desk", "system_instructions": "Track parcels."})
    read = trace.read()
    assert (read.agents, read.llm_calls, read.input, read.output) == ([], [], None, None)


@pytest.mark.parametrize(
    "failure", [{"error": "no such tool"}, {"tags": {"error": "true", "error.message": "no such tool"}}]
)
def test_a_failed_ballerina_tool_does_not_fail_the_run(failure):
    trace = TraceBuilder()
    agent = ballerina_agent(trace, "Where is 2?", "I cannot say.")
    ballerina(trace, "execute_tool", "track", agent, {"tool.name": "track", "tool.arguments": {"parcel": 2}}, **failure)
    read = trace.read()
    assert calls(read) == [("track", {"parcel": 2}, None, True)]
    assert (read.tool_calls[0].error_message, read.error) == ("no such tool", False)


def test_a_ballerina_knowledge_base_search_is_a_retrieval_and_its_embedding_no_model_call():
    trace = TraceBuilder()
    found = [{"chunk": {"content": "Within 30 days.", "metadata": {"page": 2}}, "similarityScore": 0.9}]
    values = {
        "name": "policies",
        "retrieve.input.query": "returns",
        "retrieve.input.limit": 3,
        "retrieve.output": found,
    }
    values = {f"knowledge_base.{key}": value for key, value in values.items()}
    search = ballerina(trace, "knowledge_base_retrieve", "policies", ballerina_agent(trace, "Returns?", "Yes."), values)
    ballerina(trace, "embeddings", "small", search, {"request.model": "small", "usage.input_tokens": 3})
    read = trace.read()
    [retrieval] = read.retrievals
    assert (retrieval.query, retrieval.data_source, retrieval.top_k) == ("returns", "policies", 3)
    assert retrieval.documents == [Document(None, "Within 30 days.", 0.9, {"page": 2})]
    assert (read.llm_calls, read.input_tokens) == ([], None)


def flattened(prefix, messages):
    return {f"{prefix}.{n}.{key}": value for n, message in enumerate(messages) for key, value in message.items()}


def indexed_chat(trace, parent, prompt, completion=None, **fields):
    attributes = {"llm.request.type": "chat", "gen_ai.request.model": "small", **flattened("gen_ai.prompt", prompt)}
    if completion:
        attributes |= flattened("gen_ai.completion", [{"role": "assistant", **completion}])
        attributes |= {"gen_ai.usage.prompt_tokens": 20, "gen_ai.usage.completion_tokens": 5}
    return trace.span("openai.chat", parent, attributes, **fields)


def test_older_openllmetry_messages_are_read_in_the_order_of_their_numbers():
    earlier = [{"role": ("user", "assistant")[n % 2], "content": f"line {n}"} for n in range(12)]
    prompt = [*earlier, {"role": "user", "content": "Is it raining in Oslo?"}]
    request = {"tool_calls.0.id": "c1", "tool_calls.0.name": "weather", "tool_calls.0.arguments": '{"city": "Oslo"}'}
    told = [{"role": "assistant", **request}, {"role": "tool", "content": "rain", "tool_call_id": "c1"}]
    trace = TraceBuilder()
    workflow = {"traceloop.span.kind": "workflow", "traceloop.workflow.name": "forecaster"}
    root = trace.span("forecaster.workflow", None, workflow | {"traceloop.association.properties.session_id": "s-1"})
    indexed_chat(trace, root, prompt, request)
    indexed_chat(trace, root, prompt + told, {"content": "Yes."})

    read = trace.read()
    assert (read.input, read.output, read.session_id) == ("Is it raining in Oslo?", "Yes.", "s-1")
    assert (read.input_tokens, read.output_tokens, read.agents[0].name) == (40, 10, "forecaster")
    assert lines(read.history) == [(message["role"], message["content"]) for message in earlier]
    assert calls(read) == [("weather", {"city": "Oslo"}, "rain", None)]


def test_openllmetry_decorators_give_the_functions_arguments_and_result():
    def entity(kind, name, parent, given, returned):
        values = {"name": name, "input": json.dumps(given), "output": json.dumps(returned)}
        attributes = {f"traceloop.entity.{key}": value for key, value in values.items()}
        return trace.span(f"{name}.{kind}", parent, attributes | {"traceloop.span.kind": kind})

    trace = TraceBuilder()
    agent = entity("agent", "forecaster", None, {"args": ["Rain in Oslo?"], "kwargs": {}}, "Yes.")
    entity("tool", "weather", agent, {"args": [], "kwargs": {"city": "Oslo"}}, "rain")
    read = trace.read()
    assert (read.agents[0].name, read.input, read.output) == ("forecaster", "Rain in Oslo?", "Yes.")
    assert calls(read) == [("weather", {"city": "Oslo"}, "rain", False)]


def test_a_prompt_that_lost_its_newest_attributes_does_not_pass_an_old_question_for_this_one():
    trace = TraceBuilder()
    indexed_chat(trace, None, [{"role": "user", "content": "An old question"}], dropped_attributes_count=40)
    read = trace.read()
    assert (read.input, read.history, read.content) == (None, None, "cut")


def test_a_prompt_that_lost_its_oldest_attributes_still_gives_the_question():
    trace = TraceBuilder()
    prompt = [{}, {}, {"role": "user", "content": "The new question"}]
    indexed_chat(trace, None, prompt, {"content": "Yes."}, dropped_attributes_count=4)
    read = trace.read()
    assert (read.input, read.output, read.content) == ("The new question", "Yes.", "cut")


def in_attributes(trace):
    trace.llm(None, attributes=CONTENT)
    return trace.read()


def in_a_span_event(trace):
    as_json = {key: json.dumps(value) for key, value in CONTENT.items()}
    trace.llm(None, events=[{"name": DETAILS, "attributes": key_values(as_json)}])
    return trace.read()


def in_a_log_record(trace):
    span = trace.llm(None)
    record = {
        "trace_id": span.trace_id,
        "span_id": span.span_id,
        "event_name": DETAILS,
        "attributes": key_values(CONTENT),
    }
    logs = LogsData(resource_logs=[{"scope_logs": [{"log_records": [record]}]}]).SerializeToString()
    return Trace([trace.export()], [logs, logs])


@pytest.mark.parametrize("record", [in_attributes, in_a_span_event, in_a_log_record])
def test_structured_messages_are_read_wherever_they_travel(record):
    read = record(TraceBuilder())
    assert (read.input, read.output, read.llm_calls[0].system_prompt) == ("What is 2 + 3?", "It is 5.", "Be brief.")
    assert lines(read.history) == [("user", "Hello."), ("assistant", "Hi.")]


@pytest.mark.parametrize("length", [3, 20, 100, -1])
def test_messages_that_were_cut_short_are_unknown(length):
    trace = TraceBuilder()
    cut = json.dumps(CONTENT["gen_ai.input.messages"])[:length]
    trace.llm(trace.agent(), answer="It is 5.", tokens=(9, 2), attributes={"gen_ai.input.messages": cut})
    read = trace.read()
    assert (read.input, read.history, read.content) == (None, None, "cut")
    assert (read.output, read.input_tokens) == ("It is 5.", 9)


def test_tool_arguments_that_were_cut_come_from_the_models_request():
    request = {"type": "tool_call", "id": "c1", "name": "search", "arguments": {"words": "red shoes"}}
    trace = TraceBuilder()
    agent = trace.agent()
    trace.llm(agent, "Shoes?", attributes={"gen_ai.output.messages": [{"role": "assistant", "parts": [request]}]})
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.id": "c1"}
    trace.span("execute_tool search", agent, tool | {"gen_ai.tool.call.arguments": '{"words": "red'})
    assert calls(trace.read()) == [("search", {"words": "red shoes"}, None, False)]


@pytest.mark.parametrize(
    ("recorded", "result", "content"),
    [
        ('{"type": "tool", "data": {"content": "The first pa', None, "cut"),
        ('{"line": 1}\n{"line": 2}', '{"line": 1}\n{"line": 2}', "captured"),
        ("[1] A footnote", "[1] A footnote", "captured"),
    ],
)
def test_a_result_that_was_cut_is_unknown_and_other_text_is_kept(recorded, result, content):
    trace = TraceBuilder()
    agent = trace.agent()
    trace.tool("search", agent, result=recorded)
    trace.llm(agent, "Shoes?", "Yes.")
    read = trace.read()
    assert (read.content, read.tool_calls[0].result) == (content, result)


def test_a_token_count_that_was_dropped_leaves_the_total_unknown():
    trace = TraceBuilder()
    agent = trace.agent()
    trace.llm(agent, tokens=(9, 2))
    trace.llm(agent, tokens=(None, 3), dropped_attributes_count=1)
    read = trace.read()
    assert (read.input_tokens, read.output_tokens) == (None, 5)


def test_without_content_the_shape_of_a_run_is_still_read():
    trace = TraceBuilder()
    agent = trace.agent()
    trace.tool("sumTool", agent)
    trace.llm(agent, tokens=(9, 2))
    read = trace.read()
    assert (read.input, read.output, read.history, read.content, read.error) == (
        None,
        None,
        None,
        "not_captured",
        False,
    )
    assert (calls(read), read.input_tokens) == ([("sumTool", None, None, False)], 9)


def test_without_content_or_tool_spans_the_tool_calls_are_unknown_and_not_none():
    trace = TraceBuilder()
    trace.llm(trace.agent(), attributes={"gen_ai.response.finish_reasons": ["tool_calls"]})
    read = trace.read()
    assert (read.tool_calls, read.unknown_tool_calls) == ([], True)


def test_what_openinference_hides_is_not_content():
    trace = TraceBuilder()
    hidden = {"input.value": "__REDACTED__", "output.value": "__REDACTED__"}
    trace.span("ChatCompletion", None, {"openinference.span.kind": "LLM", **hidden})
    read = trace.read()
    assert (read.input, read.output, read.content) == (None, None, "not_captured")


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "gen_ai.operation.name": "retrieval",
            "gen_ai.retrieval.query.text": "returns",
            "gen_ai.retrieval.documents": [{"id": "d1", "content": "Within 30 days.", "score": 0.5}],
        },
        {
            "openinference.span.kind": "RETRIEVER",
            "input.value": "returns",
            **flattened(
                "retrieval.documents",
                [{"document.id": "d1", "document.content": "Within 30 days.", "document.score": 0.5}],
            ),
        },
        {
            "langfuse.observation.type": "retriever",
            "langfuse.observation.input": "returns",
            "langfuse.observation.output": '[{"id": "d1", "page_content": "Within 30 days.", "score": 0.5}]',
        },
    ],
    ids=["genai", "openinference", "langfuse"],
)
def test_a_retrieval_gives_its_query_and_documents(attributes):
    trace = TraceBuilder()
    trace.span("search", trace.agent(), attributes)
    [retrieval] = trace.read().retrievals
    assert (retrieval.agent, retrieval.query) == ("math_tutor", "returns")
    assert retrieval.documents == [Document("d1", "Within 30 days.", 0.5, None)]


def test_react_text_gives_a_tool_call_and_an_answer_without_its_thought():
    trace = TraceBuilder()
    agent = trace.agent()
    trace.llm(agent, "What is 2 + 3?", 'Thought: Add.\nAction: sumTool\nAction Input: {"a": 2, "b": 3}\nObservation:')
    trace.llm(agent, "Observation: 5", "Thought: Done.\nFinal Answer: It is 5.")
    read = trace.read()
    assert (read.input, read.output) == ("What is 2 + 3?", "It is 5.")
    assert calls(read) == [("sumTool", {"a": 2, "b": 3}, None, None)]


def test_an_answer_that_only_resembles_react_text_is_left_whole():
    trace = TraceBuilder()
    trace.llm(None, "Write a quiz.", answer := "Question: 2 + 3?\nAnswer: 5\nAction: none needed")
    read = trace.read()
    assert (read.output, read.tool_calls) == (answer, [])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (
            "Reply(text='It\\'s \"5\",)\\x00', used=Usage(total=3,\n), to=None)",
            {"text": 'It\'s "5",)\0', "used": {"total": 3}, "to": None},
        ),
        ("Request(parts=(Part(ok=True),), role=<Role.USER: 'user'>)", {"parts": [{"ok": True}], "role": None}),
        ("Reply(text='It is", None),
        ("Reply(text=__import__('os'))", None),
        ("A(b=" * 5000 + "1" + ")" * 5000, None),
    ],
    ids=["escapes", "tuples", "cut", "code", "deep"],
)
def test_a_printed_object_is_read_or_unknown(text, value):
    assert from_repr(text) == value


def test_logfire_streams_that_overlap_each_get_their_own_end():
    trace = TraceBuilder()
    turn = trace.span("turn")
    for question in ("First?", "Second?"):
        trace.llm(turn, question)
    ends = [
        trace.llm(turn, question, answer, tokens=(9, 2), attributes={"logfire.span_type": "log"})
        for question, answer in (("First?", "One."), ("Second?", "Two."))
    ]
    for end in ends:
        end.end_time_unix_nano = end.start_time_unix_nano
    assert [(call.conversation[0].content, call.output, call.span.end) for call in trace.read().llm_calls] == [
        ("First?", "One.", ends[0].end_time_unix_nano),
        ("Second?", "Two.", ends[1].end_time_unix_nano),
    ]


@pytest.mark.parametrize(
    ("ids", "cities_shown", "results"),
    [
        ((None, None), ("Leeds", "York"), ["Rain", "Sun"]),
        (("b", "a"), ("Leeds", "York"), ["Sun", "Rain"]),
        ((None, None), ("Hull", "York"), [None, None]),  # the next prompt is another conversation's
    ],
)
def test_results_go_to_their_calls_by_id_or_else_by_place(ids, cities_shown, results):
    def asks(cities):
        listed = zip(cities, "ab" if ids[0] else ids, strict=True)
        return {"role": "assistant", "tool_calls": [{"id": i, "name": "sky", "args": {"city": c}} for c, i in listed]}

    told = [{"role": "tool", "tool_call_id": i, "content": text} for i, text in zip(ids, ("Rain", "Sun"), strict=True)]
    trace = TraceBuilder()
    turn = trace.span("turn")
    trace.llm(turn, "Weather?", attributes={"gen_ai.output.messages": json.dumps([asks(("Leeds", "York"))])})
    trace.llm(turn, attributes={"gen_ai.input.messages": json.dumps([asks(cities_shown), *told])})
    assert [call.result for call in trace.read().tool_calls] == results
