"""A comparison, as it is served."""

import heapq
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from operator import itemgetter
from statistics import fmean

from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from tracegrade.collector.tables import traces
from tracegrade.evaluators.rules.wording import counted, listed
from tracegrade.monitors.compare import evidence
from tracegrade.monitors.compare.evidence import Conversations, Estimate, Evidence, SignalVerdict, Verdict
from tracegrade.monitors.compare.sampling import Sample, sample_runs
from tracegrade.monitors.compare.sides import CompareRequest, Scope, choose_sides
from tracegrade.monitors.drift.signals import Kind, Run, Signal, signals_of
from tracegrade.store.bulk import one_of
from tracegrade.store.times import Timestamp

MOST_TOOLS = 50
_EXAMPLES = 3
_NO_VERSIONS = "There are not two versions to compare{}. Send service.version with traces, or give two time ranges."
_NAMES = {
    "tool_share": "use of {name}",
    "tool_failure_rate": "failures of {name}",
    "failure_rate": "failed runs",
    "pass_rate": "pass rate of {name} ({monitor})",
    "llm_calls": "LLM calls",
    "tokens": "tokens",
    "latency_ms": "latency",
}


class Side(BaseModel):
    version: str | None = Field(description="Null for every version in a time range.")
    environment: str | None
    runs: int
    conversations: int = Field(description="A run with no session id is a conversation of its own.")
    first_seen: Timestamp | None = Field(description="Of the runs that were read.")
    last_seen: Timestamp | None
    sampled: bool = Field(description="Whether only a sample of its runs was read.")


class Measure(BaseModel):
    value: float | None = Field(description="The mean over conversations. Null with no runs.")
    interval: tuple[float, float] | None = Field(description="95%.")
    runs: int = Field(description="Those that recorded this signal.")
    conversations: int
    trace_ids: list[str] = Field(description="Examples of how this side differs from the other.")


class SignalComparison(BaseModel):
    kind: Kind
    name: str | None = Field(description="Of the tool or evaluator.")
    monitor: str | None
    label: str
    baseline: Measure
    candidate: Measure
    difference: float | None = Field(description="The candidate less the baseline.")
    difference_interval: tuple[float, float] | None = Field(description="95%, for this signal alone.")
    verdict: SignalVerdict = Field(description="`changed` is a tool that is used much more.")


class Comparison(BaseModel):
    service: str
    verdict: Verdict
    explanation: str
    sampled: bool = False
    baseline: Side | None = Field(None, description="Null if there are not two versions to choose.")
    candidate: Side | None = None
    signals: list[SignalComparison] = []
    tools_left_out: int = Field(0, description="The least used, of a service that has very many.")


def compare(connection: Connection, service: str, request: CompareRequest) -> Comparison:
    if (scopes := choose_sides(connection, service, request)) is None:
        where = f" in the environment '{request.environment}'" if request.environment else ""
        return Comparison(service=service, verdict="too_little_data", explanation=_NO_VERSIONS.format(where))
    samples = [sample_runs(connection, service, scope) for scope in scopes]
    before, after = (evidence.conversations_of(sample.runs) for sample in samples)
    runs = [run for sample in samples for run in sample.runs]
    left_out = _least_used_tools(runs)
    signals = [each for each in signals_of(runs) if not (each.kind.startswith("tool_") and each.name in left_out)]
    weighed = evidence.weigh(signals, before, after)
    examples = [_examples_of_both(found, samples) for found, _ in weighed]
    keys = {key for sides in examples for side in sides for key in side}
    query = select(traces.c.key, traces.c.trace_id).where(one_of(traces.c.key, keys))
    trace_ids = {key: trace_id.hex() for key, trace_id in connection.execute(query)}
    shown = ([[trace_ids[key] for key in side if key in trace_ids] for side in sides] for sides in examples)
    rows = [_row(found, own, sides) for (found, own), sides in zip(weighed, shown, strict=True)]
    verdict = evidence.overall_verdict([row.verdict for row in rows], before, after)
    baseline, candidate = map(_side, scopes, samples, (before, after))
    return Comparison(
        service=service,
        verdict=verdict,
        explanation=_explanation(verdict, rows, baseline, candidate),
        sampled=baseline.sampled or candidate.sampled,
        baseline=baseline,
        candidate=candidate,
        signals=rows,
        tools_left_out=len(left_out),
    )


def label_of(kind: Kind, name: str, monitor: str) -> str:
    return _NAMES[kind].format(name=name, monitor=monitor)


def _least_used_tools(runs: Sequence[Run]) -> set[str]:
    uses = Counter(name for run in runs for name in run.tools or run.checked_tools)
    return {name for name, _ in uses.most_common()[MOST_TOOLS:]}


def _side(scope: Scope, sample: Sample, conversations: Conversations) -> Side:
    times = [run.start_time for run in sample.runs]
    return Side(
        version=scope.version,
        environment=scope.environment,
        runs=len(times),
        conversations=len(conversations),
        first_seen=min(times, default=None),
        last_seen=max(times, default=None),
        sampled=sample.is_partial,
    )


def _row(found: Evidence, verdict: SignalVerdict, examples: Sequence[list[str]]) -> SignalComparison:
    signal = found.signal
    before, after = evidence.estimate(signal, found.before), evidence.estimate(signal, found.after)
    change = evidence.difference(before, after) if before and after else None
    baseline, candidate = map(_measure, (before, after), found.runs, (found.before, found.after), examples)
    return SignalComparison(
        kind=signal.kind,
        name=signal.name or None,
        monitor=signal.monitor or None,
        label=label_of(signal.kind, signal.name, signal.monitor),
        baseline=baseline,
        candidate=candidate,
        difference=change.value if change else None,
        difference_interval=(change.low, change.high) if change else None,
        verdict=verdict,
    )


def _measure(mean: Estimate | None, runs: int, votes: Sequence[float], trace_ids: list[str]) -> Measure:
    return Measure(
        value=mean.value if mean else None,
        interval=(mean.low, mean.high) if mean and len(votes) > 1 else None,
        runs=runs,
        conversations=len(votes),
        trace_ids=trace_ids,
    )


def _examples_of_both(found: Evidence, samples: Sequence[Sample]) -> list[list[int]]:
    change = fmean(found.after) - fmean(found.before) if found.before and found.after else 0
    has_risen = change > 0 if change else found.signal.kind != "pass_rate"
    sides = zip(samples, (found.before, found.after), (not has_risen, has_risen), strict=True)
    return [_examples(found.signal, sample.runs, votes, is_higher) for sample, votes, is_higher in sides]


def _examples(signal: Signal, newest_first: Sequence[Run], votes: Sequence[float], is_higher: bool) -> list[int]:
    known = ((value, run.key) for run in newest_first if (value := run.value(signal)) is not None)
    if signal.is_amount:
        furthest = heapq.nlargest if is_higher else heapq.nsmallest
        return [key for _, key in furthest(_EXAMPLES, known, key=itemgetter(0))]
    # Of a share, a run on the other side of it is no example, unless there are no others.
    wanted = any(votes) if is_higher else all(vote == 1 for vote in votes)
    return list(islice((key for value, key in known if value == wanted), _EXAMPLES))


def _explanation(verdict: Verdict, rows: Sequence[SignalComparison], baseline: Side, candidate: Side) -> str:
    if verdict == "too_little_data":
        return (
            f"The baseline has {counted(baseline.conversations, 'conversation')} and the candidate "
            f"{candidate.conversations:,}. Each needs {evidence.LEAST_TO_CLEAR}."
        )
    sentences = ["No signal is clearly better or worse."] if verdict == "no_clear_change" else []
    openings = {"worse": "Worse", "better": "Better", "changed": "Higher", "too_little_data": "Too little data on"}
    for own, opening in openings.items():
        if labels := [row.label for row in rows if row.verdict == own]:
            sentences.append(f"{opening}: {listed(labels)}.")
    if baseline.environment != candidate.environment:
        sentences.append("The two sides ran in different environments.")
    return " ".join(sentences)
