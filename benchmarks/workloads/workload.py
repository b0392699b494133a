"""Copies of the sources, packed into request bodies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from random import Random

from benchmarks.workloads.otlp import Export, by_trace, split
from benchmarks.workloads.template import Copy, Template

SPANS_A_REQUEST = 512  # the OpenTelemetry SDKs' default
_HOUR = 3600 * 10**9
WEEK = 7 * 24 * _HOUR


@dataclass(frozen=True)
class Workload:
    copies: list[Copy]

    @property
    def spans(self) -> int:
        return sum(copy.spans for copy in self.copies)

    @property
    def trace_ids(self) -> list[str]:
        return [trace_id for copy in self.copies for trace_id in copy.trace_ids]

    @property
    def size(self) -> int:
        return sum(len(copy.body) for copy in self.copies)

    def batches(self, size: int = SPANS_A_REQUEST) -> list[bytes]:
        """Full requests, which cut through traces as an exporter's do. Encoded exports join by concatenation."""
        batches: list[list[bytes]] = [[] for _ in range(0, self.spans, size)]
        sent = 0
        for copy in self.copies:
            fits = sent % size + copy.spans <= size
            for batch, piece in enumerate([copy.body] if fits else _cut(copy, sent, size), sent // size):
                batches[batch].append(piece)
            sent += copy.spans
        return [b"".join(pieces) for pieces in batches]

    def single_traces(self) -> list[bytes]:
        return [trace.SerializeToString() for copy in self.copies for trace in by_trace(Export.FromString(copy.body))]


def build(templates: Sequence[Template], spans: int, seed: int, now_ns: int, spread: int = WEEK) -> Workload:
    """At least `spans` spans that start over `spread`, up to an hour ago, oldest first."""
    random = Random(seed)
    copies, made = [], 0
    rounds = _shuffled_rounds(templates, random)
    while made < spans:
        copies.append(next(rounds).copy(random, now_ns - _HOUR - spread + spread * made // spans))
        made += copies[-1].spans
    return Workload(copies)


def _shuffled_rounds(templates: Sequence[Template], random: Random) -> Iterator[Template]:
    """Each once a round, so that a short workload has the same mix as a long one."""
    while True:
        yield from random.sample(templates, len(templates))


def _cut(copy: Copy, sent: int, size: int) -> list[bytes]:
    position = count(sent)
    return [part.SerializeToString() for part in split(Export.FromString(copy.body), lambda _: next(position) // size)]
