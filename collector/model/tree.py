"""Stored chunks to a tree of spans: resends dropped, log records joined, loops cut."""

from collections import Counter
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from tracegrade.collector.dialects.registry import CLASSIFIERS_BY_SCOPE, classify
from tracegrade.collector.dialects.span import AGENT, WORKFLOW, Span, log_time
from tracegrade.collector.model.clocks import align_clocks
from tracegrade.collector.model.resource import read_resource
from tracegrade.collector.otlp.schemas import MappedLogs, MappedTraces

_NO_PARENT = (b"", bytes(8))
_SERVER = 2
_IN_ORDER = attrgetter("start", "end", "id")  # ties must not be left to the order of arrival


def replay_parent(trace_id: bytes) -> bytes:
    """The parent that a suite names in `traceparent`. No such span is ever sent, so its children are roots."""
    return trace_id[:7:-1]


class SpanTree:
    def __init__(self, span_chunks: Iterable[bytes], log_chunks: Iterable[bytes]) -> None:
        by_id, services = _distinct_spans(span_chunks)
        self.records = len(by_id) + (_join_logs(log_chunks, by_id) if log_chunks else 0)
        by_start = sorted(by_id.values(), key=_IN_ORDER)
        roots: list[Span] = []
        orphans: list[Span] = []
        children: dict[bytes, list[Span]] = {}
        for span in by_start:
            parent_id = span.raw.parent_span_id
            if parent_id in by_id:
                children.setdefault(parent_id, []).append(span)
            else:
                (roots if parent_id in _NO_PARENT else orphans).append(span)
        if orphans:
            caller = replay_parent(orphans[0].raw.trace_id)
            roots += (span for span in orphans if span.raw.parent_span_id == caller)
            orphans = [span for span in orphans if span.raw.parent_span_id != caller]
        if roots and orphans:
            children.setdefault(roots[0].id, []).extend(orphans)

        self.spans: list[Span] = []  # every parent before its children, and siblings by start time
        self.tops = roots or orphans
        self._descend(self.tops, children)
        if len(self.spans) < len(by_id):  # the rest hang from a loop of parents
            placed = set(self.spans)
            for span in by_start:
                if span not in placed:
                    count = len(self.spans)
                    children[span.raw.parent_span_id].remove(span)
                    self._descend([span], children)
                    placed.update(self.spans[count:])
                    self.tops = [*self.tops, span]
        top = self.tops[0]
        self.start = by_start[0].start or next((span.start for span in by_start if span.start), 0)
        if services > 1:
            align_clocks(self.spans)
            self.start = min((span.start + span.skew for span in by_start if span.start), default=0)
        self.whole = bool(roots) and not orphans
        self.complete = bool(roots) or (
            orphans == self.tops == [top] and (top.kind in (AGENT, WORKFLOW) or top.raw.kind == _SERVER)
        )

    def _descend(self, tops: list[Span], children: dict[bytes, list[Span]]) -> None:
        stack = tops[::-1]
        while stack:
            span = stack.pop()
            self.spans.append(span)
            if span.id in children:
                for child in reversed(children.pop(span.id)):
                    child.parent = span
                    stack.append(child)


def _distinct_spans(chunks: Iterable[bytes]) -> tuple[dict[bytes, Span], int]:
    """Also returns how many services they came from."""
    by_id: dict[bytes, Span] = {}
    services = set()
    for chunk in chunks:
        for resource_spans in MappedTraces.FromString(chunk).resource_spans:
            resource = read_resource(resource_spans.resource)
            services.add(service := resource.service)
            for scope_spans in resource_spans.scope_spans:
                scope = scope_spans.scope
                classify_span = CLASSIFIERS_BY_SCOPE.get(scope.name, classify)
                for raw in scope_spans.spans:
                    if (span_id := raw.span_id) not in by_id:
                        start, end = raw.start_time_unix_nano, raw.end_time_unix_nano
                        span = by_id[span_id] = Span(raw, span_id, start, end, raw.attributes, resource, scope, service)
                        classify_span(span)
    return by_id, len(services)


def _join_logs(chunks: Iterable[bytes], spans: dict[bytes, Span]) -> int:
    """Returns how many distinct records there are.

    A record has no id. Its twin in another request is a resend; in the same request, a message said twice.
    """
    kept: Counter[bytes] = Counter()
    by_span: dict[bytes, list[Any]] = {}
    for chunk in chunks:
        seen: Counter[bytes] = Counter()
        for resource_logs in MappedLogs.FromString(chunk).resource_logs:
            for scope_logs in resource_logs.scope_logs:
                for record in scope_logs.log_records:
                    identity = record.SerializeToString(deterministic=True)
                    seen[identity] += 1
                    if seen[identity] > kept[identity]:
                        kept[identity] += 1
                        by_span.setdefault(record.span_id, []).append(record)
    for span_id, records in by_span.items():
        if span_id in spans:
            spans[span_id].logs = sorted(records, key=log_time)
    return kept.total()
