"""Collectors and workers on one PostgreSQL, and what a second worker adds when a slow judge is the bottleneck."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.faults.exporters import STORED, over_http
from benchmarks.faults.findings import Findings
from benchmarks.faults.nodes import Node
from benchmarks.faults.rest import await_idle, create, get
from benchmarks.faults.scoring import JUDGE_SLOTS, MONITORS, add_judge, paid_twice
from benchmarks.faults.trial import Plan, stop_all
from benchmarks.waiting import wait_until
from tests.support.model_server import ModelServer
from tests.support.postgres import running_postgres
from tests.support.spans import a_run

_ANSWER_SECONDS = 1
_BUDGET_CALLS = 20
_LIMIT_A_MINUTE = 300


@contextmanager
def running_cluster(folder: Path, url: str, collectors: int, workers: int) -> Iterator[list[list[Node]]]:
    """All start at once, so on an empty database they race to migrate it."""
    with ExitStack() as running:
        yield [
            [running.enter_context(Node(folder, f"{role}-{n}", role=role, database_url=url)) for n in range(count)]
            for role, count in (("collector", collectors), ("worker", workers))
        ]


def scaling(plan: Plan) -> Findings:
    findings = Findings()
    with running_postgres() as postgres, running_cluster(plan.folder, postgres(), 1, 2) as ([collector], workers):
        for node in (collector, *workers):
            node.await_ready()
        traces = round(plan.seconds * JUDGE_SLOTS / _ANSWER_SECONDS)
        body = b"".join(a_run(question=f"What is {n}?", start=time.time_ns()).export() for n in range(traces))
        findings.require(over_http(collector, body) == STORED, "The traces were not taken.")
        with ModelServer() as model:
            add_judge(collector, model, _ANSWER_SECONDS)
            create(collector, "/monitors", name="judge", type="past", evaluators=MONITORS["judge"])
            _await_run(collector, "judge")  # which also loads litellm
            two = _results_a_second(collector, model, traces, findings)
            _keep_to_the_limits(collector, model, traces, findings)
            workers[1].stop()
            one = _results_a_second(collector, model, traces, findings)
        findings.figures |= {"traces": traces, "results a second": {"one": round(one, 2), "two": round(two, 2)}}
        findings.aim("two workers against one", two / one, least=1.8)
        stop_all(findings, [collector, workers[0]])
    return findings


def _results_a_second(collector: Node, model: ModelServer, traces: int, findings: Findings) -> float:
    model.calls.clear()
    started = time.monotonic()
    collector.http.post("/api/v1/monitors/judge/run", json={"bypass_cache": True}).raise_for_status()
    scored = _await_run(collector, "judge")["scored"]
    seconds = time.monotonic() - started
    findings.require(
        (scored, len(model.calls), paid_twice(model)) == (traces, traces, 0),
        f"{traces} traces got {scored} results from {len(model.calls)} calls.",
    )
    return traces / seconds


def _keep_to_the_limits(collector: Node, model: ModelServer, traces: int, findings: Findings) -> None:
    """Between them, the workers have one budget and one limit a minute."""
    budget = min(_BUDGET_CALLS, traces // 2)
    with ModelServer() as paced:
        times: list[float] = []
        paced.script = lambda call: times.append(time.monotonic()) or model.script(call)
        provider = {"model": "openai/paced", "api_base": paced.url, "api_key": "sk-mock"}
        create(collector, "/providers", name="paced", requests_per_minute=_LIMIT_A_MINUTE, **provider)
        judge = [{"evaluator": "asks", "params": {"provider": "paced"}}]
        create(collector, "/monitors", name="capped", type="past", evaluators=judge, daily_budget_calls=budget)
        _await_run(collector, "capped")
        collector.http.delete("/api/v1/monitors/capped").raise_for_status()
    findings.require(len(times) == budget, f"A budget of {budget} calls let {len(times)} through.")
    findings.figures[f"calls on a budget of {budget}"] = len(times)
    rate = 60 * (len(times) - 1) / (times[-1] - times[0])
    findings.aim(f"calls a minute at a limit of {_LIMIT_A_MINUTE}", rate, most=1.1 * _LIMIT_A_MINUTE)
    await_idle(collector)


def _await_run(collector: Node, monitor: str) -> dict[str, object]:
    def latest() -> dict[str, object]:
        return get(collector, f"/monitors/{monitor}/runs", limit=1)["items"][0]

    wait_until(lambda: latest()["status"] not in ("queued", "running"), f"the run of {monitor}", 0.1)
    return latest()
