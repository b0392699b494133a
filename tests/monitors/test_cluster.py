"""Real collectors and workers on one PostgreSQL."""

import threading
from collections import Counter
from contextlib import ExitStack

import psycopg
import pytest

from tests.monitors.test_costs import figures, some_runs
from tests.support.model_server import GOOD
from tests.support.server import Server, Worker, eventually
from tests.support.spans import export

SECRET = {"TRACEGRADE_SECRET_KEY": "the same in every process"}


@pytest.fixture
def cluster(new_postgres_database, tmp_path):
    """A collector and two workers, each with a folder of its own."""
    url = new_postgres_database()
    with ExitStack() as running:
        processes = []
        for index, kind in enumerate((Server, Worker, Worker)):
            (folder := tmp_path / str(index)).mkdir()
            role = {"TRACEGRADE_ROLE": "collector"} if kind is Server else {}
            processes.append(running.enter_context(kind(folder, url, **SECRET, **role)))
        yield url, *processes


def send(server, traces):
    server.send(export([span for trace in traces for span in trace.spans]))


def test_workers_share_the_judging_and_keep_to_one_budget_and_one_cache(cluster, model):
    _, collector, *workers = cluster
    both_workers = threading.Barrier(4, timeout=60)  # more than one worker's slots
    model.script = lambda _: (len(model.calls) <= 4 and both_workers.wait(), GOOD)[1]
    collector.create(
        "/providers", name="judge", model="openai/j", api_base=model.url, api_key="sk-1", max_concurrency=2
    )
    collector.create("/evaluators", name="short", source="def evaluate(trace):\n    return len(trace.output) < 99")
    judge = {"evaluator": "clarity", "params": {"provider": "judge"}}
    for name, use in {"health": judge, "second": judge, "rule": "run_success", "code": "short"}.items():
        collector.create("/monitors", name=name, interval_seconds=1, evaluators=[use])
    other = {"evaluator": "relevance", "params": {"provider": "judge"}}
    collector.create("/monitors", name="capped", interval_seconds=1, evaluators=[other], daily_budget_calls=7)
    send(collector, some_runs(30))

    for name in ("rule", "code", "health", "second"):
        eventually(lambda name=name: figures(collector, name) == (30, {}))
    eventually(lambda: figures(collector, "capped") == (7, {"over_budget": 23}))
    assert set(Counter(call.prompt for call in model.calls).values()) == {1}
    assert len(collector.get("/monitors/rule/runs")["items"]) == 1
    assert [worker.http.get("/readyz").status_code for worker in workers] == [200, 200]
    assert workers[0].http.get("/api/v1/traces").status_code == 404
    assert not any("ERROR" in worker.log for worker in workers)


def test_work_goes_on_after_every_connection_is_cut(cluster):
    url, collector, *_ = cluster
    collector.create("/monitors", name="health", interval_seconds=1, evaluators=["run_success"])
    send(collector, some_runs(3))
    eventually(lambda: figures(collector) == (3, {}))
    with psycopg.connect(url) as connection:
        others = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        connection.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM ({others}) AS others")
    send(collector, some_runs(4))
    eventually(lambda: figures(collector) == (7, {}))
