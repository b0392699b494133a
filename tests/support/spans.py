"""Build OTLP exports by hand, with only the facts that a test needs."""

import itertools
import json
import os

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

from tracegrade.collector.model import Trace

SECOND = 10**9
EPOCH = 1_800_000_000 * SECOND  # 2027-01-15T08:00:00Z


def any_value(value):
    match value:
        case None:
            return AnyValue()
        case list():
            return AnyValue(array_value={"values": map(any_value, value)})
        case dict():
            return AnyValue(kvlist_value={"values": key_values(value)})
    field = {bool: "bool", int: "int", float: "double", str: "string", bytes: "bytes"}[type(value)]
    return AnyValue(**{f"{field}_value": value})


def key_values(attributes):
    return [KeyValue(key=key, value=any_value(value)) for key, value in attributes.items()]


def export(spans, service="tutor", resource=None):
    attributes = key_values({"service.name": service, **(resource or {})})
    scoped = {"resource": {"attributes": attributes}, "scope_spans": [{"spans": spans}]}
    return TracesData(resource_spans=[scoped]).SerializeToString()


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


class TraceBuilder:
    """Spans start a millisecond apart, in the order in which they are added."""

    def __init__(self, start=EPOCH):
        self.id = os.urandom(16).hex()
        self.spans = []
        self._times = itertools.count(start, 1_000_000)

    def span(self, name, parent=None, attributes=None, error=None, **fields):
        start = next(self._times)
        span = Span(
            trace_id=bytes.fromhex(self.id),
            span_id=os.urandom(8),
            parent_span_id=parent.span_id if isinstance(parent, Span) else parent,
            name=name,
            start_time_unix_nano=start,
            end_time_unix_nano=start + 500_000,
            attributes=key_values({key: value for key, value in (attributes or {}).items() if value is not None}),
            status={"code": 2, "message": error} if error is not None else None,
            **fields,
        )
        self.spans.append(span)
        return span

    def agent(self, name="math_tutor", parent=None, attributes=None, **fields):
        own = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        return self.span(f"invoke_agent {name}", parent, own | (attributes or {}), **fields)

    def llm(self, parent, question=None, answer=None, tokens=(None, None), history=(), attributes=None, **fields):
        own = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "small-model",
            "gen_ai.input.messages": question and json.dumps([*history, said("user", question)]),
            "gen_ai.output.messages": answer and json.dumps([said("assistant", answer)]),
            "gen_ai.usage.input_tokens": tokens[0],
            "gen_ai.usage.output_tokens": tokens[1],
        }
        return self.span("chat small-model", parent, own | (attributes or {}), **fields)

    def tool(self, name, parent, arguments=None, result=None, **fields):
        own = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.arguments": arguments and json.dumps(arguments),
            "gen_ai.tool.call.result": result,
        }
        return self.span(f"execute_tool {name}", parent, own, **fields)

    def export(self, **resource):
        return export(self.spans, **resource)

    def read(self):
        return Trace([self.export()])


def a_run(tools=("sumTool",), failing=(), question="What is 2 + 3?", answer="It is 5.", start=EPOCH, attributes=None):
    """One agent that is asked, calls some tools, and answers."""
    trace = TraceBuilder(start)
    agent = trace.agent(attributes=attributes)
    for name in tools:
        trace.tool(name, agent, {"a": 2, "b": 3}, "5", error="it broke" if name in failing else None)
    trace.llm(agent, question, answer, tokens=(10, 4))
    return trace
