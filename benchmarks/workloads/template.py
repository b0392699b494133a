"""Make distinct copies of a source quickly.

Whatever varies is replaced in the encoded bytes by something of the same length, so the protobuf framing and any
JSON inside attributes stay valid, and a copy costs one join. A value that occurs twice gets the same replacement.
"""

import re
from collections import defaultdict
from random import Random
from typing import NamedTuple

from benchmarks.workloads.otlp import Export, spans_of, strings_of
from benchmarks.workloads.prose import prose
from benchmarks.workloads.sources import Source

_ID_IN_TEXT = re.compile(
    r"""[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}
      | (?<![0-9A-Za-z.\\])(?=[0-9]*[a-df])[0-9a-f]{12,}\b  # it has a letter, so it is not a JSON number
      | (?<=\bcall_)(?=[A-Za-z]*[0-9])[0-9A-Za-z]{4,}""",
    re.VERBOSE,
)


class Copy(NamedTuple):
    body: bytes
    spans: int
    trace_ids: list[str]


class Template:
    def __init__(self, source: Source) -> None:
        export = Export.FromString(source.export.SerializeToString())
        self._ids, self._offsets = _mark_ids_and_times(export)
        spans = list(spans_of(export))
        self._spans = len(spans)
        self._trace_ids = list(dict.fromkeys(span.trace_id for span in spans))
        self._texts = [text.encode() for text in source.texts]
        # Found in the decoded strings: in the encoded bytes, a field tag can pass for a hex digit.
        found = {name for value in strings_of(export) for name in _ID_IN_TEXT.findall(value.string_value)}
        self._names = sorted(name.encode() for name in found.union(source.sessions))
        slots = sorted([*self._ids, *self._offsets, *self._texts, *self._names], key=len, reverse=True)
        self._parts = re.split(b"(%s)" % b"|".join(map(re.escape, slots)), export.SerializeToString())

    def copy(self, random: Random, start_ns: int) -> Copy:
        fresh = {mark: random.randbytes(len(mark)) for mark in self._ids}
        fresh |= {mark: (start_ns + offset).to_bytes(8, "little") for mark, offset in self._offsets.items()}
        fresh |= {text: prose(random, len(text)).encode() for text in self._texts}
        fresh |= {name: _another_name(random, name) for name in self._names}
        parts = self._parts.copy()
        parts[1::2] = [fresh[slot] for slot in parts[1::2]]
        return Copy(b"".join(parts), self._spans, [fresh[mark].hex() for mark in self._trace_ids])


def _another_name(random: Random, name: bytes) -> bytes:
    return b"-".join(random.randbytes(len(part)).hex()[: len(part)].encode() for part in name.split(b"-"))


def _mark_ids_and_times(export: Export) -> tuple[list[bytes], dict[bytes, int]]:
    """Overwrite them with random marks, which occur nowhere else. Gives the ids' marks, and each time's offset."""
    random = Random(0)
    ids: dict[bytes, bytes] = {}
    times: dict[int, int] = defaultdict(lambda: random.getrandbits(64))

    def mark(identifier: bytes) -> bytes:
        return ids.setdefault(identifier, random.randbytes(len(identifier))) if any(identifier) else identifier

    for span in spans_of(export):
        span.parent_span_id = mark(span.parent_span_id)
        for holder in (span, *span.links):
            holder.trace_id, holder.span_id = mark(holder.trace_id), mark(holder.span_id)
        # An unset time is 0, and stays so.
        span.start_time_unix_nano = span.start_time_unix_nano and times[span.start_time_unix_nano]
        span.end_time_unix_nano = span.end_time_unix_nano and times[span.end_time_unix_nano]
        for event in span.events:
            event.time_unix_nano = event.time_unix_nano and times[event.time_unix_nano]
    first = min(times, default=0)
    return list(ids.values()), {marked.to_bytes(8, "little"): time - first for time, marked in times.items()}
