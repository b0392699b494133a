"""MLflow's tracking server, on SQLite."""

from typing import ClassVar

import httpx

from benchmarks.figures import SCORING
from benchmarks.products.peer import Peer
from benchmarks.products.product import PAGE
from benchmarks.waiting import LOOPBACK

_EXPERIMENT = "0"


class MLflow(Peer):
    name = distribution = "mlflow"
    version = "3.19.0"
    spans: ClassVar = {"small": 16_000, "large": 16_000, "json": 7000, "single": 5000}
    lacks: ClassVar = {
        "grpc": "it has no gRPC receiver",
        **dict.fromkeys(SCORING, "scoring is measured for Tracegrade only"),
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
