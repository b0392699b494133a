"""How a stored run is read into signals. What was not recorded is None, and takes no part."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import msgspec
from sqlalchemy import Select, select

from tracegrade.collector.summary import decode_listing, listing_of
from tracegrade.collector.tables import settled_traces, summaries, traces

Kind = Literal["tool_share", "tool_failure_rate", "failure_rate", "pass_rate", "llm_calls", "tokens", "latency_ms"]
AMOUNTS: tuple[Kind, ...] = ("llm_calls", "tokens", "latency_ms")  # the others are shares, and a run gives 0 or 1


class Signal(NamedTuple):
    kind: Kind
    name: str = ""  # of the tool or evaluator
    monitor: str = ""
    edition: str = ""  # changes with the evaluator, its params and its judge's model

    @property
    def subject(self) -> str:
        return self.name or self.kind

    @property
    def is_amount(self) -> bool:
        return self.kind in AMOUNTS

    def is_worse(self, before: float, after: float) -> bool:
        """Nothing says how often a tool should be called, so a move of its share either way is suspect."""
        if self.kind == "tool_share":
            return after != before
        return after < before if self.kind == "pass_rate" else after > before


class Run(msgspec.Struct, array_like=True, gc=False):
    """Stored as a MessagePack array, so a new field goes last and has a default."""

    key: int
    start_time: int
    heard_at: int
    version: str | None = None
    conversation: int | None = None
    failed: bool = False
    tools: tuple[str, ...] | None = None
    checked_tools: tuple[str, ...] = ()  # those whose outcome was recorded
    failed_tools: tuple[str, ...] = ()
    llm_calls: int | None = None
    tokens: int | None = None
    latency_ms: float | None = None
    turn: int = 0  # its place in its conversation, once `turns.number_turns` has found it
    verdicts: dict[Signal, bool] | None = None  # once `verdicts.add_verdicts` has found them

    def value(self, signal: Signal) -> float | None:
        match signal.kind:
            case "tool_share":
                return None if self.tools is None else signal.name in self.tools
            case "tool_failure_rate":
                return signal.name in self.failed_tools if signal.name in self.checked_tools else None
            case "failure_rate":
                return self.failed
            case "pass_rate":
                return self.verdicts.get(signal) if self.verdicts else None
        amount: float | None = getattr(self, signal.kind)
        return amount


def live_runs() -> Select[*tuple[Any, ...]]:
    """Rows for `read_run`. Narrow it by the columns of `summaries` or `settled_traces`."""
    wanted = ("trace_key", "start_time", "heard_at", "version", "conversation", "listing", "service", "environment")
    return (
        select(*(summaries.c[name] for name in wanted), settled_traces.c.seq)
        .where(summaries.c.trace_key == settled_traces.c.trace_key, traces.c.key == summaries.c.trace_key)
        .where(~summaries.c.is_replay, traces.c.origin == "live")
    )


def read_run(row: Any) -> Run | None:
    """None for half a trace, and for one that is no agent run, such as a health check."""
    key, start_time, heard_at, version, conversation, packed = row[:6]
    listing = decode_listing(packed)
    if not listing.complete or not listing.agent_names or (tools := listing.own_tools) is None:
        return None
    run = Run(key, start_time, heard_at, version, conversation, listing.error or listing.model_failed)
    if tools:
        run.checked_tools = tuple([name for name, failed in tools.items() if failed is not None])
        run.failed_tools = tuple([name for name, failed in tools.items() if failed])
    # A run that was cut short says nothing of what a whole one calls or costs.
    if not (listing.model_failed or listing.calls_missing or (listing.error and not tools)):
        run.tools = tuple(tools)
    if not run.failed:
        run.llm_calls, run.latency_ms = listing.llm_call_count or None, listing.duration_ms
        if listing.input_tokens is not None and listing.output_tokens is not None:
            run.tokens = listing.input_tokens + listing.output_tokens
    return run


def session_id_of(row: Any) -> str:
    return listing_of(row).session_id or ""


def signals_of(runs: Iterable[Run]) -> list[Signal]:
    called: set[str] = set()
    checked: set[str] = set()
    scored: set[Signal] = set()
    for run in runs:
        called.update(run.tools or ())
        checked.update(run.checked_tools)
        scored.update(run.verdicts or ())
    return [
        *(Signal("tool_share", name) for name in sorted(called)),
        *(Signal("tool_failure_rate", name) for name in sorted(checked)),
        Signal("failure_rate"),
        *sorted(scored),
        *map(Signal, AMOUNTS),
    ]


def values_of(runs: Iterable[Run], signal: Signal) -> list[float]:
    return [value for run in runs if (value := run.value(signal)) is not None]
