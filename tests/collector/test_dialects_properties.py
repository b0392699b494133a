"""Whatever a sender writes, a trace can be read; and how it arrives makes no difference."""

import ast
import json
import re
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tests.support.spans import EPOCH, TraceBuilder, key_values
from tracegrade.collector import dialects, summary
from tracegrade.collector.detail import describe_trace
from tracegrade.collector.dialects.registry import CLASSIFIERS_BY_SCOPE
from tracegrade.collector.dialects.reprs import printed_tool_message
from tracegrade.collector.lookup import StoredTrace
from tracegrade.collector.model import Trace

quick = settings(suppress_health_check=list(HealthCheck))

# Taken from the readers' source, so that a name added there is tried here.
WORDS = sorted(
    {
        node.value
        for path in Path(dialects.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and re.fullmatch(r"[\w./-]+", node.value)
    }
)
INDEXED = [
    f"{prefix}.0{field}"
    for prefix in (
        "gen_ai.prompt",
        "gen_ai.completion",
        "llm.input_messages",
        "llm.output_messages",
        "llm.tools",
        "retrieval.documents",
    )
    for field in ("", ".role", ".content", ".message", ".message.role", ".message.content", ".tool_calls", ".document")
]
FIELDS = [word for word in WORDS if "." not in word]
NAMES = [
    *(word for word in WORDS if "." in word),
    *INDEXED,
    *(f"llm.openai.{field}" for field in ("messages", "choices", "content", "usage", "tools", "system")),
    *("metadata", "events", "final_result", "error", "agent_name", "request_data", "response_data", "usage"),
]
MARKERS = [
    {},
    *({"gen_ai.operation.name": name} for name in ("invoke_agent", "chat", "execute_tool", "retrieval", "handoff")),
    *({"openinference.span.kind": kind} for kind in ("AGENT", "CHAIN", "LLM", "TOOL", "RETRIEVER")),
    *({"traceloop.span.kind": kind} for kind in ("workflow", "agent", "tool")),
    *({"langfuse.observation.type": kind} for kind in ("agent", "generation", "tool", "retriever")),
    *({"ai.operationId": name} for name in ("ai.generateText", "ai.generateText.doGenerate", "ai.toolCall")),
    *({"span.type": "ai", "gen_ai.operation.name": name} for name in ("invoke_agent", "knowledge_base_retrieve")),
    *({"haystack.component.type": name} for name in ("ChatGenerator", "Retriever")),
    *({"mlflow.spanType": f'"{kind}"'} for kind in ("AGENT", "CHAT_MODEL", "TOOL", "RETRIEVER")),
    *({"langsmith.span.kind": kind} for kind in ("chain", "llm", "tool", "retriever")),
    {"llm.request.type": "chat"},
]
SPAN_NAMES = [
    "",
    "step",
    "haystack.agent.run",
    "haystack.pipeline.run",
    "Pipeline.run",
    "A.run_agent_step",
    "A.call_tool",
    "Handoff",
    "AgentRunner.run",
    "raw_gen_ai_request",
]
SCOPES = ["", *(f"openinference.instrumentation.{name}" for name in ("langchain", "llama_index", "dspy", "haystack"))]
SCOPES += CLASSIFIERS_BY_SCOPE
EVENTS = ["exception", "gen_ai.choice", "gen_ai.user.message", "gen_ai.tool.message", "gen_ai.content.prompt"]
RECORDINGS = sorted(
    path for path in (Path(__file__).parents[1] / "recordings").glob("*/*.pb") if ".logs." not in path.name
)

fields = st.sampled_from(["role", "type", "content", "parts", "name", "messages"]) | st.sampled_from(FIELDS)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats() | st.text(max_size=8) | fields
trees = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(fields, inner, max_size=4), max_leaves=8
)
values = (
    trees
    | trees.map(json.dumps)
    | trees.map(lambda tree: json.dumps(tree)[:-1])
    | trees.map(repr)
    | st.binary(max_size=4)
)


def reading(*chunks):
    trace = Trace(chunks)
    with patch.object(summary, "log") as log:
        summarised = summary.summarise(trace, EPOCH)
    log.exception.assert_not_called()
    for call in trace.llm_calls:
        _ = call.system_prompt, call.temperature, call.first_token_ms, call.cache_read_tokens
    return summarised, describe_trace(
        StoredTrace(1, "live", EPOCH, 1, trace.records, 0, None, 1, False), trace
    ).model_dump_json()


@quick
@given(st.lists(values, min_size=1, max_size=4), st.randoms(use_true_random=True))
def test_no_value_under_any_known_name_stops_a_trace_being_read(pool, random):
    def some(names, share):
        return {name: random.choice(pool) for name in random.sample(names, int(len(names) * share))}

    trace = TraceBuilder()
    for marker in random.sample(MARKERS, 8):
        trace.span(
            random.choice(SPAN_NAMES),
            random.choice(trace.spans or [None]),
            some(NAMES, random.choice([0.05, 0.3, 1])) | marker,
            error=random.choice([None, None, "it broke"]),
            events=[{"name": random.choice(EVENTS), "attributes": key_values(some(WORDS, 0.1))}],
        )
    data = TracesData.FromString(trace.export(resource=some(NAMES, 0.1)))
    data.resource_spans[0].scope_spans[0].scope.name = random.choice(SCOPES)
    reading(data.SerializeToString())


@quick
@given(st.text(), st.text(), st.booleans())
def test_a_printed_tool_message_reads_back_whatever_it_says(content, call_id, failed):
    assume(repr(content + call_id).count("\\U") == 0)  # JSON has no spelling of Python's widest escape
    status = {"status": "error"} if failed else {}
    fields = {"content": content, "name": "look_up", "tool_call_id": call_id, **status}
    printed = " ".join(f"{key}={value!r}" for key, value in fields.items())
    assert printed_tool_message(printed) == {"type": "tool", "content": content, "tool_call_id": call_id, **status}


def one_trace(path):
    """Each span of a recording's last trace, as an export of its own."""
    found = [
        (span.trace_id, {"resource": resource.resource, "scope_spans": [{"scope": scope.scope, "spans": [span]}]})
        for resource in TracesData.FromString(path.read_bytes()).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]
    return [TracesData(resource_spans=[part]) for trace_id, part in found if trace_id == found[-1][0]]


@quick
@given(st.sampled_from(RECORDINGS), st.lists(trees, min_size=1, max_size=3), st.randoms(use_true_random=True))
def test_no_damage_inside_real_json_stops_a_trace_being_read(path, pool, random):
    def damaged(value):
        if random.random() < 0.08:
            return random.choice(pool)
        if isinstance(value, dict):
            return {key: damaged(item) for key, item in value.items()}
        return [damaged(item) for item in value] if isinstance(value, list) else value

    exports = one_trace(path)
    for data in exports:
        span = data.resource_spans[0].scope_spans[0].spans[0]
        for pair in (*span.attributes, *(pair for event in span.events for pair in event.attributes)):
            with suppress(ValueError):
                pair.value.string_value = json.dumps(damaged(json.loads(pair.value.string_value)))
    reading(*(data.SerializeToString() for data in exports))


@quick
@given(st.sampled_from(RECORDINGS), st.randoms(use_true_random=True))
def test_order_of_arrival_chunking_and_resends_do_not_change_the_reading(path, random):
    parts = [data.SerializeToString() for data in one_trace(path)]
    expected = reading(b"".join(parts))
    parts += random.choices(parts, k=2)
    random.shuffle(parts)
    count = random.randint(1, len(parts))
    assert reading(*(b"".join(parts[start::count]) for start in range(count))) == expected
