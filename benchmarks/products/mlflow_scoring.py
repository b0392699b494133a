"""The three tool rules as MLflow scorers. MLflow's own Python runs this, with a URL and a number of traces.

It prints the seconds taken, and the ids of the traces that were scored.
"""

import json
import sys
import time

import mlflow
from mlflow.entities import SpanStatusCode, SpanType, Trace
from mlflow.genai import evaluate, scorer


@scorer
def step_success_rate(trace: Trace) -> float:
    calls = trace.search_spans(span_type=SpanType.TOOL)
    return sum(call.status.status_code != SpanStatusCode.ERROR for call in calls) / max(len(calls), 1)


@scorer
def tool_coverage(trace: Trace) -> bool:
    return any("sumTool" in call.name for call in trace.search_spans(span_type=SpanType.TOOL))


@scorer
def sequence_adherence(trace: Trace) -> bool:
    calls = iter(trace.search_spans(span_type=SpanType.TOOL))
    return all(any(name in call.name for call in calls) for name in ("sumTool", "subtractTool"))


if __name__ == "__main__":
    mlflow.set_tracking_uri(sys.argv[1])
    mlflow.set_experiment(experiment_id="0")
    started = time.perf_counter()
    traces = mlflow.search_traces(max_results=int(sys.argv[2]))
    evaluate(data=traces, scorers=[step_success_rate, tool_coverage, sequence_adherence])
    print(json.dumps([time.perf_counter() - started, [each.removeprefix("tr-") for each in traces["trace_id"]]]))
