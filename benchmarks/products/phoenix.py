"""Arize Phoenix, on SQLite."""

from typing import ClassVar

import httpx

from benchmarks.figures import ONLY_OURS
from benchmarks.products.peer import Peer
from benchmarks.products.product import PAGE
from benchmarks.waiting import LOOPBACK


class Phoenix(Peer):
    name = "phoenix"
    distribution = "arize_phoenix"
    version = "20.26.1"
    constraints = ("opentelemetry-sdk<1.45", "opentelemetry-exporter-otlp<1.45")  # it does not start on SDK 1.46
    spans: ClassVar = {"small": 2500, "large": 2500, "single": 2500}
    lacks: ClassVar = {
        "json": "it refuses OTLP JSON",
        **dict.fromkeys(("monitor", "scores"), "it has no online evaluation"),
        **ONLY_OURS,
    }
    health_path = "/healthz"
    database_file = "phoenix.db"
    traces_table = "traces"
    grpc_request_bytes = 4 * 2**20  # gRPC's default, for which it has no setting

    def command(self) -> list[str]:
        return [self.program("phoenix"), "serve"]

    def variables(self) -> dict[str, str]:
        return {
            "PHOENIX_HOST": LOOPBACK,
            "PHOENIX_PORT": str(self.port),
            "PHOENIX_GRPC_PORT": str(self.grpc_port),
            "PHOENIX_WORKING_DIR": str(self.folder),
            "PHOENIX_TELEMETRY_ENABLED": "false",
            "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        }

    def list_traces(self) -> httpx.Response:
        return self.http.get("/v1/projects/default/traces", params={"limit": PAGE})

    def get_trace(self, trace_id: str) -> httpx.Response:
        return self.http.get("/v1/projects/default/spans", params={"trace_id": trace_id, "limit": 1000})
