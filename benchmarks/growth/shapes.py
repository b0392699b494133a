"""Traces that are large in one way each. Every one has what every evaluator needs, so that few skip."""

import json
import time
from random import Random

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from benchmarks.growth.sizes import Size
from benchmarks.workloads.prose import prose
from tests.support.spans import SECOND, TraceBuilder, said

SHAPES = (Size.CALLS, Size.PARALLEL, Size.AGENTS, Size.SPANS, Size.DEPTH, Size.TEXT, Size.HISTORY, Size.TURNS)
SESSION = "long-chat"
ANSWER_SCHEMA = {"type": "object", "properties": {"lines": {"type": "array", "items": {"type": "string"}}}}

_ARGUMENTS = {"type": "object", "properties": {"number": {"type": "integer"}, "query": {"type": "string"}}}
_OFFERED = json.dumps([{"type": "function", "name": f"tool{number}", "parameters": _ARGUMENTS} for number in range(5)])
_MODEL = {"gen_ai.request.model": "gpt-4o-mini", "gen_ai.tool.definitions": _OFFERED}
_LEAST = {Size.CALLS: 1, Size.PARALLEL: 1, Size.TEXT: 200, Size.TURNS: 1}  # of the ways in which a trace is not large


def shaped(size: Size, scale: float) -> list[TraceBuilder]:
    """The turns of one conversation. Only `Size.TURNS` has several."""
    counts = dict.fromkeys(SHAPES, 0) | _LEAST | {size: size.at(scale)}
    session = SESSION if size is Size.TURNS else size.name
    turns = range(counts[Size.TURNS])
    return [_Turn(counts, session, time.time_ns() - (len(turns) - turn) * SECOND) for turn in turns]


class _Turn(TraceBuilder):
    def __init__(self, counts: dict[Size, int], session: str, start: int) -> None:
        super().__init__(start)
        self._counts, self._random = counts, Random(start)
        self._question = self._text()
        earlier = [said(("user", "assistant")[number % 2], self._text()) for number in range(counts[Size.HISTORY])]
        self._history = [said("system", self._text()), *earlier]
        parent = top = self.agent("lead", attributes={"gen_ai.conversation.id": session})
        for _ in range(counts[Size.DEPTH]):
            parent = self.span("step", parent)
            self._round(parent)
        for number in range(counts[Size.SPANS]):
            self.span("SELECT orders", parent, {"db.system.name": "sqlite", "db.query.text": f"SELECT {number}"})
        for number in range(counts[Size.AGENTS]):
            self._work(self.agent(f"agent{number}", self.tool(f"agent{number}", parent, {"task": self._text()}, "ok")))
        self._work(parent)
        top.end_time_unix_nano = self.spans[-1].end_time_unix_nano

    def _text(self) -> str:
        return prose(self._random, self._counts[Size.TEXT])

    def _work(self, parent: Span) -> None:
        found = json.dumps([{"id": "1", "content": self._text()}])
        self.span("search", parent, {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": found})
        self.tool("lookup", parent, {"number": 0}, error="It broke.")
        for _ in range(self._counts[Size.CALLS]):
            self._round(parent)
        answer = json.dumps({"lines": self._text().split(". ")})
        self.llm(parent, self._question, answer, (900, 90), self._history, _MODEL)

    def _round(self, parent: Span) -> None:
        numbers = range(len(self.spans), len(self.spans) + self._counts[Size.PARALLEL])
        calls = [(f"tool{number % 5}", {"number": number, "query": self._text()}) for number in numbers]
        parts = [{"type": "tool_call", "name": name, "arguments": arguments} for name, arguments in calls]
        reply = {"role": "assistant", "parts": [{"type": "text", "content": self._text()}, *parts]}
        attributes = _MODEL | {"gen_ai.output.messages": json.dumps([reply])}
        self.llm(parent, self._question, None, (900, 90), self._history, attributes)
        for name, arguments in calls:
            self.tool(name, parent, arguments, self._text())
