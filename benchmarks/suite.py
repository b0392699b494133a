"""`tracegrade test` as CI runs it: with its own collector, and starting the example tutor."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import HOME
from benchmarks.waiting import LOOPBACK, PATIENCE_SECONDS, Failure
from tests.support.postgres import free_port
from tests.support.server import TRACEGRADE

_CASES = 200


def suite_seconds(folder: Path, server: str | None = None) -> float:
    port = free_port()
    start = [sys.executable, "-m", "examples.math_tutor", "--serve", str(port)]
    threads = [
        {"message": f"What is {n} + 7?", "answer": f"{n} + 7 = {n + 7}", "tool_calls": [f"sumTool(a={n}, b=7)"]}
        for n in range(_CASES)
    ]
    agent = {"start": start, "url": f"http://{LOOPBACK}:{port}/chat"}
    suite = {"agent": agent, "threads": threads, "evaluators": ["tool_trajectory", "exact_match"]}
    (folder / "suite.yaml").write_text(json.dumps(suite))
    command = [TRACEGRADE, "test", str(folder / "suite.yaml")]
    command += ["--server", server] if server else ["--port", "0", "--grpc-port", "0"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TRACEGRADE_")}
    environment |= {"OTEL_EXPORTER_OTLP_ENDPOINT": server} if server else {}
    started = time.perf_counter()
    done = subprocess.run(
        command,
        env=environment | {"PYTHONPATH": str(HOME.parent)},
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    if done.returncode:
        raise Failure(f"The suite exited with {done.returncode}: {done.stdout[-500:]} {done.stderr[-500:]}")
    return time.perf_counter() - started
