"""Compare what was acknowledged with what REST now shows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import isclose
from operator import attrgetter, itemgetter
from statistics import fmean
from typing import Any

from benchmarks.faults.nodes import Node
from benchmarks.faults.rest import get, items
from benchmarks.faults.scoring import Slot, owed_results
from benchmarks.faults.traffic import Turn
from tracegrade.store.bulk import grouped


def audit(node: Node, turns: Sequence[Turn]) -> list[str]:
    """The violations. Every span of `turns` was acknowledged, and the server is idle."""
    listed = {row["trace_id"]: row for row in items(node, "/traces")}
    results = {each["name"]: list(items(node, f"/monitors/{each['name']}/scores")) for each in items(node, "/monitors")}
    every_result = [result for own in results.values() for result in own]
    return [
        *_spans(node, turns, listed),
        *_results(turns, listed, results),
        *_service_counts(node, turns),
        *(violation for name, own in results.items() for violation in _totals(node, name, own)),
        *_overall_scores(listed, every_result),
    ]


def _spans(node: Node, turns: Sequence[Turn], listed: dict[str, Any]) -> Iterator[str]:
    for turn in turns:
        shown = get(node, f"/traces/{turn.trace_id}")["spans"] if turn.trace_id in listed else []
        stored, sent = Counter(span["span_id"] for span in shown), Counter(turn.span_ids())
        yield from (f"Lost span: {span_id} of {turn.trace_id}." for span_id in sent - stored)
        yield from (f"Extra span: {span_id} of {turn.trace_id}." for span_id in stored - sent)


def _results(turns: Sequence[Turn], listed: dict[str, Any], results: dict[str, list[Any]]) -> Iterator[str]:
    session_of = {turn.trace_id: turn.session_id for turn in turns}

    def slot_of(result: Any) -> Slot:
        subject = session_of[result["trace_id"]] if result["level"] == "session" else result["trace_id"]
        span_id = result["span_id"] if result["level"] == "llm" else None
        return Slot(result["monitor"], result["evaluator"], subject, span_id)

    found = grouped((result for own in results.values() for result in own), slot_of)
    for slot, score in owed_results(turns):
        own = found.pop(slot, [])
        if len(own) != 1 and slot.monitor in results:
            yield f"{'Duplicate' if own else 'Missing'} result: {slot}."
        for result in own:
            if result["revision"] != listed[result["trace_id"]]["revision"]:
                yield f"Stale result: {slot} is of revision {result['revision']}."
            if result["status"] != "scored" or (score is not None and not isclose(result["score"], score)):
                yield f"Wrong result: {slot} is {result['score']}, not {score}: {result['explanation']}"
    yield from (f"Extra result: {slot}." for slot in found)


def _service_counts(node: Node, turns: Sequence[Turn]) -> Iterator[str]:
    counted = {service["name"]: (service["traces"], service["spans"]) for service in items(node, "/services")}
    for name, own in grouped(turns, attrgetter("service")).items():
        if counted.get(name) != (sent := (len(own), sum(len(turn.span_ids()) for turn in own))):
            yield f"Wrong roll-up: {name} counts {counted.get(name)} traces and spans, not {sent}."
        if (in_traffic := sum(bucket["traces"] for bucket in items(node, f"/services/{name}/traffic"))) != len(own):
            yield f"Wrong roll-up: the traffic of {name} has {in_traffic} traces, not {len(own)}."


def _totals(node: Node, monitor: str, results: list[Any]) -> Iterator[str]:
    by_evaluator = grouped(results, itemgetter("evaluator"))
    buckets = [each for bucket in items(node, f"/monitors/{monitor}/timeseries") for each in bucket["evaluators"]]
    for name, rows in (("summary", get(node, f"/monitors/{monitor}/summary")["evaluators"]), ("time series", buckets)):
        for evaluator, figures in grouped(rows, itemgetter("name")).items():
            own = by_evaluator.get(evaluator, [])
            rolled_up = (
                sum(each["scored"] + each["skipped"] + each["errors"] for each in figures),
                sum(each["scored"] * (each["mean"] or 0) for each in figures),
                sum(each["scored"] * (each["pass_rate"] or 0) for each in figures),
            )
            added = len(own), sum(each["score"] or 0 for each in own), sum(bool(each["passed"]) for each in own)
            if not all(isclose(one, other, abs_tol=1e-3) for one, other in zip(rolled_up, added, strict=True)):
                yield f"Wrong roll-up: the {name} of {monitor}'s {evaluator} has {rolled_up}, its results {added}."


def _overall_scores(listed: dict[str, Any], results: list[Any]) -> Iterator[str]:
    scored = (result for result in results if result["status"] == "scored")
    for trace_id, own in grouped(scored, itemgetter("trace_id")).items():
        mean = fmean(fmean(map(itemgetter("score"), same)) for same in grouped(own, itemgetter("evaluator")).values())
        if not isclose(shown := listed[trace_id]["score"] or 0, mean):
            yield f"Wrong roll-up: {trace_id} is listed with {shown}, and its results give {mean}."
