"""Seeded conversations, whose traces arrive whole, in pieces, or with spans that come after they were scored."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from benchmarks.faults.nodes import SETTLE_SECONDS
from tests.support.spans import TraceBuilder

SERVICES = ("tutor", "planner")
TOOL = "sumTool"
MOST_TOOL_CALLS = 10  # in a conversation: three turns of two, each with a late one, stay below it
_SHARE_SPLIT = 0.4
_SHARE_LATE = 0.2


@dataclass(frozen=True)
class Turn:
    """One trace. Each part is sent that many seconds after the first."""

    trace_id: str
    service: str
    session_id: str
    parts: list[tuple[float, list[Span]]]

    def span_ids(self, named: str = "") -> set[str]:
        return {span.span_id.hex() for _, spans in self.parts for span in spans if span.name.startswith(named)}

    @property
    def tool_calls(self) -> int:
        return len(self.span_ids("execute_tool"))


def turns(random: Random) -> Iterator[Turn]:
    while True:
        service, session_id = random.choice(SERVICES), random.randbytes(8).hex()
        for _ in range(random.randint(1, 3)):
            yield _turn(random, service, session_id)


def _turn(random: Random, service: str, session_id: str) -> Turn:
    trace = TraceBuilder(time.time_ns())
    trace.id = random.randbytes(16).hex()
    agent = trace.agent(attributes={"gen_ai.conversation.id": session_id})

    def step() -> list[Span]:
        error = "it broke" if random.random() < 0.2 else None
        tool = trace.tool(TOOL, agent, {"a": random.getrandbits(32)}, "5", error=error)
        return [tool, trace.llm(agent, f"What is {trace.id}?", "It is 5.", tokens=(10, 4))]

    spans = [*(span for _ in range(random.randint(1, 2)) for span in step()), agent]  # a root ends last
    cut = random.randrange(1, len(spans))
    is_split = random.random() < _SHARE_SPLIT
    parts = [(0.0, spans[:cut]), (random.uniform(0, 1), spans[cut:])] if is_split else [(0.0, spans)]
    if random.random() < _SHARE_LATE:
        parts.append((SETTLE_SECONDS + random.uniform(0.5, 3), step()))
    return Turn(trace.id, service, session_id, parts)
