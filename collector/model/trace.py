"""A whole trace."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from tracegrade.collector.dialects.logfire import is_scrubbed
from tracegrade.collector.dialects.registry import ALL_FACTS, application_attributes
from tracegrade.collector.dialects.span import EMBEDDING, Source, Span, attribute
from tracegrade.collector.model.agent_run import version_of
from tracegrade.collector.model.lazy import lazy
from tracegrade.collector.model.resource import Resource
from tracegrade.collector.model.span_facts import duration_ms, has_failed, to_name
from tracegrade.collector.model.structure import Structure
from tracegrade.collector.model.tree import SpanTree
from tracegrade.collector.model.turn import Turn


class Trace(Turn):
    def __init__(
        self,
        span_chunks: Iterable[bytes],
        log_chunks: Iterable[bytes] = (),
        session_attributes: Sequence[str] = (),
        *,
        interpret: bool = True,
    ) -> None:
        """Each chunk is an encoded OTLP export that holds only this trace's records."""
        tree = SpanTree(span_chunks, log_chunks)
        structure = Structure(tree, interpret)
        self.interpreted = interpret  # False for a trace on which the readers fail: it has spans, and no calls
        self.span = tree.tops[0]
        self.spans = tree.spans
        self.records = tree.records
        self.start_time = tree.start
        self.whole = tree.whole  # its root and every span's parent are in
        self.complete = tree.complete  # it has a top that can stand for the run
        self.agents = structure.agents
        self.llm_calls = structure.llm_calls
        self.tool_calls = structure.tool_calls
        self.retrievals = structure.retrievals
        self.unknown_tool_calls = structure.unknown_tool_calls
        self._pauses = structure.pauses
        self._top_agents = structure.top_agents
        self._session_attributes = session_attributes

    @property
    def trace_id(self) -> str:
        return str(self.span.raw.trace_id.hex())

    @property
    def duration_ms(self) -> float | None:
        return duration_ms(self.start_time, max([span.end + span.skew for span in self.spans]))

    @property
    def service(self) -> str:
        return self._top_agents[0].service if self._top_agents else self.span.service

    @property
    def version(self) -> str | None:
        return self._top_agents[0].version if self._top_agents else version_of(self.span)

    @property
    def environment(self) -> str | None:
        innermost = self._innermost()[0]
        return _first_name([innermost], ALL_FACTS.environment) or to_name(innermost.resource.environment)

    @lazy
    def session_id(self) -> str | None:
        resource: Resource = self.span.resource
        if (keys := self._session_attributes) and (chosen := _first_name(self.spans, keys) or resource.named(keys)):
            return chosen
        return (
            _first_name(self.spans, ALL_FACTS.session_id) or self._passed_down("run_session_id") or resource.session_id
        )

    @property
    def user_id(self) -> str | None:
        return (
            _first_name(self.spans, ALL_FACTS.user_id)
            or self._passed_down("run_user_id")
            or to_name(self.span.resource.user_id)
        )

    @property
    def error(self) -> bool:
        # A web handler or runner can end well above an agent that did not.
        return super().error or (bool(self._top_agents) and has_failed(self._top_agents[-1].span))

    @property
    def awaiting_input(self) -> bool:
        return self._pauses.outstanding

    @property
    def content(self) -> Literal["captured", "cut", "not_captured"]:
        """Whether the sender recorded what was said. Asking reads every message."""
        said = [self.input, self.output]
        for call in self.llm_calls:
            said += (message.content for message in (*(call.input_messages or ()), *(call.output_messages or ())))
        for tool_call in self.tool_calls:
            _ = tool_call.arguments, tool_call.result  # reading them finds where they were cut
        if any(span.cut for span in self.spans):
            return "cut"
        return "captured" if any(said) else "not_captured"

    @property
    def attributes(self) -> dict[str, Any]:
        """The application's own attributes: on the resource, and on the spans from the top down to the top agent."""
        innermost = self._innermost()[0]
        found = dict(innermost.resource.own_attributes)
        for span in self._path_to(innermost)[:8]:
            if span.kind is not EMBEDDING:
                found.update(application_attributes(span.attributes))
        return found

    def has_grown_from(self, records: int) -> bool:
        """Whether more has arrived since a reading that counted `records`. A stand-in counts none."""
        return 0 < records < self.records

    def overhear(self, question: str, answer: str | None) -> None:
        """Whoever asked the agent knows better than its spans what it was asked, and what it replied."""
        vars(self).update({"input": question} if answer is None else {"input": question, "output": answer.strip()})

    def _passed_down(self, fact: str) -> str | None:
        span = self.llm_calls[0].span if self.llm_calls else self.span
        return to_name(span.first(sources)) if (sources := getattr(span.sources, fact)) else None

    def _innermost(self) -> tuple[Span, Span]:
        tops = self._top_agents
        return (tops[0].inner_span, tops[-1].inner_span) if tops else (self.span, self.span)


def _first_name(spans: list[Span], keys: Sequence[Source]) -> str | None:
    for span in spans:
        attributes = span.attributes
        for key in keys:
            if key in attributes and (name := to_name(attribute(attributes, str(key)))) and not is_scrubbed(name):
                return name.strip('"')  # MLflow writes every value as JSON
    return None
