"""MLflow's tracking server, on SQLite."""

import json
import subprocess
from pathlib import Path
from typing import ClassVar

import httpx

from benchmarks.figures import ONLY_OURS
from benchmarks.processes import environment_with
from benchmarks.products.peer import Peer
from benchmarks.products.product import PAGE, Scoring
from benchmarks.waiting import LOOPBACK, PATIENCE_SECONDS

_EXPERIMENT = "0"
_MOST_SCORED = 500


class MLflow(Peer, Scoring):
    name = distribution = "mlflow"
    version = "3.19.0"
    spans: ClassVar = {"small": 16_000, "large": 16_000, "json": 7000, "single": 5000}
    lacks: ClassVar = {
        "grpc": "it has no gRPC receiver",
        **ONLY_OURS,
    }
    health_path = "/health"
    database_file = "mlflow.db"
    traces_table = "trace_info"
    export_headers: ClassVar = {"x-mlflow-experiment-id": _EXPERIMENT}

    def command(self) -> list[str]:
        address = ["--host", LOOPBACK, "--port", str(self.port)]
        store = ["--backend-store-uri", f"sqlite:///{self.database_file}"]
        return [self.program("mlflow"), "server", *address, "--workers", "2", *store]

    def variables(self) -> dict[str, str]:
        return {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}

    def list_traces(self) -> httpx.Response:
        location = {"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": _EXPERIMENT}}
        return self.http.post("/api/3.0/mlflow/traces/search", json={"locations": [location], "max_results": PAGE})

    def get_trace(self, trace_id: str) -> httpx.Response:
        return self.http.get("/api/3.0/mlflow/traces/get", params={"trace_id": f"tr-{trace_id}"})

    def timed_scoring(self, trace_ids: list[str]) -> tuple[float, list[str]]:
        script = Path(__file__).with_name("mlflow_scoring.py")
        command = [self.program("python"), "-P", script, f"http://{LOOPBACK}:{self.port}", str(_MOST_SCORED)]
        variables = environment_with(self.variables())
        with self.log().open("a") as log:
            output = subprocess.check_output(
                command, env=variables, cwd=self.folder, stderr=log, timeout=PATIENCE_SECONDS
            )
        seconds, scored = json.loads(output.splitlines()[-1])
        return seconds, scored

    def get_scores(self, trace_id: str) -> httpx.Response:
        return self.http.get(f"/api/3.0/mlflow/traces/tr-{trace_id}")
