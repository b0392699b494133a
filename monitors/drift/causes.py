"""Whether the system prompt, the model or the offered tools differ between a few runs on each side of a change."""

import re
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise

from sqlalchemy import Connection, select

from tracegrade.collector.chunk_store import TraceLoader, batch_length
from tracegrade.collector.model import LlmCall, Trace
from tracegrade.collector.tables import traces
from tracegrade.store.bulk import one_of

_READ_CHARACTERS = 100_000
_SHOWN_CHARACTERS = 4000
_SHOWN_NAMES = 200
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
# The runs of one side may all hold the same date, and those of the other another.
_MOMENT = re.compile(
    rf"\b(?:\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}T?|\d\d?:\d\d(?::\d\d(?:\.\d{{1,9}})?)?(?: ?[ap]m| \d{{4}})?|\d{{10,13}}\b"
    rf"|(?:{_DAY} (?:of )?{_MONTH}|{_MONTH}  ?{_DAY}\b|{_MONTH}(?= \d{{4}}))(?:,? \d{{4}})?"
    r"|(?:mon|tue|wed|thu|fri|sat|sun)(?:s|nes|rs|ur)?(?:day)?\b)(?:\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)?",
    re.IGNORECASE,
)


def find_causes(
    connection: Connection, loader: TraceLoader, before: Collection[int], after: Collection[int]
) -> dict[str, dict[str, object]]:
    """`changed` is None where a side did not record it."""
    sides = [_first_calls(connection, loader, keys) for keys in (before, after)]
    return {
        "system_prompt": _compared(sides, wording_of, lambda call: str(call.system_prompt)[:_SHOWN_CHARACTERS]),
        "model": _compared(sides, lambda call: {call.model} if call.model else set(), lambda call: call.model),
        "offered_tools": _compared(sides, _offers, lambda call: sorted(_offered_names(call))[:_SHOWN_NAMES]),
    }


def _first_calls(connection: Connection, loader: TraceLoader, keys: Collection[int]) -> list[LlmCall]:
    """Later calls depend on what the run went on to do, which is the very thing that changed."""
    sizes = connection.execute(select(traces.c.key, traces.c.size).where(one_of(traces.c.key, keys))).all()
    fitting = [key for key, _ in sizes[: batch_length(size for _, size in sizes)]]
    return [trace.llm_calls[0] for _, trace in loader.load(connection, fitting) if _shows_its_setup(trace)]


def _shows_its_setup(trace: Trace) -> bool:
    """One that cannot be read must not hold back the alert."""
    try:
        return any(any((call.system_prompt, call.model, call.offered_tools)) for call in trace.llm_calls[:1])
    except Exception:
        return False


def _compared(
    sides: Sequence[Sequence[LlmCall]], parts_of: Callable[[LlmCall], set[object]], shown: Callable[[LlmCall], object]
) -> dict[str, object]:
    """A change is a part that every run of one side has, and no run of the other. So a user's name is none."""
    before, after = ([(parts, call) for call in side if (parts := parts_of(call))] for side in sides)
    changed = None
    if before and after:
        old, new = ([parts for parts, _ in side] for side in (before, after))
        changed = bool(set.intersection(*old).difference(*new) or set.intersection(*new).difference(*old))
    return {
        "changed": changed,
        "before": shown(before[-1][1]) if before else None,
        "after": shown(after[-1][1]) if after else None,
    }


def wording_of(call: LlmCall) -> set[object]:
    if not call.system_prompt:
        return set()
    return set(pairwise(["", *_MOMENT.sub("", call.system_prompt[:_READ_CHARACTERS]).split(), ""]))


def _offers(call: LlmCall) -> set[object]:
    return {*_offered_names(call), *((tool.name, tool.description) for tool in call.offered_tools or ())}


def _offered_names(call: LlmCall) -> list[str]:
    return [tool.name for tool in call.offered_tools or ()]
