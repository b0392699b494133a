"""Tracegrade on its defaults, and on a PostgreSQL server of its own."""

import compileall
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, ClassVar

import httpx
import psutil
import psycopg

from benchmarks import REPOSITORY
from benchmarks.products.product import PAGE, Scoring
from benchmarks.waiting import PATIENCE_SECONDS, Failure, wait_until
from tests.support.postgres import postgres_programs, running_postgres
from tests.support.server import TRACEGRADE
from tracegrade import __version__

TOOL_RULES = [
    {"evaluator": "step_success_rate"},
    {"evaluator": "tool_coverage", "params": {"required_tools": ["sumTool"]}},
    {"evaluator": "sequence_adherence", "params": {"expected_sequence": ["sumTool", "subtractTool"]}},
]


class Tracegrade(Scoring):
    name = "tracegrade"
    spans: ClassVar = {
        "small": 300_000,
        "large": 240_000,
        "json": 100_000,
        "single": 100_000,
        "judge": 70_000,
        "pages": 650_000,
        "live": 800_000,
        "million": 6_420_000,
        "suite": 1,
    }
    health_path = "/readyz"
    database_file = "tracegrade.db"

    @classmethod
    def prepare(cls) -> str:
        for package in (REPOSITORY / "tracegrade").iterdir():  # as pip has done for the peers
            compileall.compile_dir(package, quiet=2)
        return __version__

    def command(self) -> list[str]:
        ports = ["--port", str(self.port), "--grpc-port", str(self.grpc_port)]
        return [TRACEGRADE, "serve", *ports, "--data-dir", str(self.folder)]

    def listed_spans(self) -> int:
        # A service's counts are committed with the rows that the list shows.
        return sum(service["spans"] for service in self.items("/services"))

    def finish_ingest(self, traces: int) -> None:
        wait_until(lambda: all(row["state"] == "settled" for row in self.items("/traces")), "traces to settle", 1)
        if (listed := sum(1 for _ in self.items("/traces"))) != traces:
            raise Failure(f"{listed} traces are listed, of {traces} sent.")

    def list_traces(self) -> httpx.Response:
        return self.http.get("/api/v1/traces", params={"limit": PAGE})

    def get_trace(self, trace_id: str) -> httpx.Response:
        return self.http.get(f"/api/v1/traces/{trace_id}")

    def get_scores(self, trace_id: str) -> httpx.Response:
        return self.http.get(f"/api/v1/traces/{trace_id}/scores")

    def scored_at(self, trace_id: str) -> float:
        results = self.get_scores(trace_id).raise_for_status().json()["items"]
        return max(datetime.fromisoformat(result["created_at"]).timestamp() for result in results)

    def timed_scoring(self, trace_ids: list[str]) -> tuple[float, list[str]]:
        return self.score_the_past(len(trace_ids)), trace_ids

    def score_the_past(self, traces: int) -> float:
        """Run a past monitor with the three tool rules to its end, and give the seconds."""
        started = time.perf_counter()
        self.post("/monitors", {"name": "tools", "type": "past", "evaluators": TOOL_RULES})
        ended = self.finished_run("tools")
        if ended["status"] != "succeeded" or ended["scored"] + ended["skipped"] != traces * len(TOOL_RULES):
            raise Failure(f"The run over {traces} traces ended as {ended}.")
        return time.perf_counter() - started

    def post(self, path: str, body: Any) -> Any:
        return self.http.post(f"/api/v1{path}", json=body).raise_for_status().json()

    def results_of(self, monitor: str) -> int:
        summary = self.http.get(f"/api/v1/monitors/{monitor}/summary").json()
        return sum(each["scored"] + each["skipped"] for each in summary["evaluators"])

    def finished_run(self, monitor: str) -> Any:
        def run() -> Any:
            return next(self.items(f"/monitors/{monitor}/runs"))

        def has_ended() -> bool:
            return run()["status"] not in ("queued", "running")

        wait_until(has_ended, f"the run of {monitor}", 0.1, patience=6 * PATIENCE_SECONDS)
        return run()

    def items(self, path: str, **filters: str) -> Iterator[Any]:
        params = {"limit": 1000, **filters}
        while True:
            page = self.http.get(f"/api/v1{path}", params=params).raise_for_status().json()
            yield from page["items"]
            if not page["next_cursor"]:
                return
            params["cursor"] = page["next_cursor"]


class TracegradeOnPostgres(Tracegrade):
    name = "tracegrade-postgres"
    lacks: ClassVar = {"suite": "the suite's own collector runs on SQLite"}

    @classmethod
    def prepare(cls) -> str:
        if (programs := postgres_programs()) is None:
            sys.exit("PostgreSQL is not installed: no initdb on PATH or under /usr/lib/postgresql.")
        super().prepare()
        version = subprocess.check_output([programs / "postgres", "--version"], text=True).split()[2]
        return f"{__version__} on PostgreSQL {version}"

    @contextmanager
    def serving(self) -> Iterator[None]:
        with running_postgres("fsync=on", "synchronous_commit=on") as new_database:
            self.database_url = new_database()
            with psycopg.connect(self.database_url) as connection:  # the database's memory counts too
                self.processes += psutil.Process(connection.info.backend_pid).parents()[:1]
            with super().serving():
                yield

    def command(self) -> list[str]:
        return [*super().command(), "--database-url", self.database_url]

    def disk_bytes(self) -> int:
        with psycopg.connect(self.database_url) as connection:
            [(size,)] = connection.execute("SELECT pg_database_size(current_database())")
        return int(size)
