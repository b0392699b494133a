"""The real `tracegrade serve`, as a process."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import httpx

TRACEGRADE = str(Path(sys.executable).with_name("tracegrade"))
PROTOBUF = {"content-type": "application/x-protobuf"}


def eventually(look, seconds=60):
    """The first true value that `look` gives."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.05)
    return found


class Server:
    def __init__(self, folder, database_url=None, command=TRACEGRADE, **variables):
        self.folder = Path(folder)
        self._command = [command, "serve", "--port", "0", "--grpc-port", "0", "--data-dir", str(self.folder / "data")]
        self._command += ["--database-url", database_url] if database_url else []
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TRACEGRADE_")}
        quick = {"TRACEGRADE_SETTLE_SECONDS": "0.3", "TRACEGRADE_ORPHAN_SECONDS": "2"}
        self._environment = inherited | quick | variables

    def __enter__(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                self._command, env=self._environment, cwd=self.folder, stdout=subprocess.PIPE, stderr=log, text=True
            )
        self._read_banner()
        self.http = httpx.Client(base_url=self.url, timeout=90)
        self.api = httpx.Client(base_url=f"{self.url}/api/v1", timeout=90)
        return self

    def _read_banner(self):
        banner = "".join(self.process.stdout.readline() for _ in range(5))
        assert "is ready" in banner, self.log
        self.url, self.grpc = re.findall(r"OTLP/\w+ +(\S+)", banner)

    def __exit__(self, *_):
        self.http.close()
        self.api.close()
        self.process.terminate()
        self.process.communicate(timeout=30)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def send(self, body, signal="traces"):
        return self.http.post(f"/v1/{signal}", content=body, headers=PROTOBUF).raise_for_status()

    def get(self, path, **params):
        response = self.api.get(path, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    def create(self, path, **body):
        response = self.api.post(path, json=body)
        assert response.status_code == 201, response.text
        return response.json()

    def scores(self, trace_id):
        scores = self.get(f"/traces/{trace_id}/scores", wait=60)
        assert scores["state"] == "done", (scores, self.log)
        return scores


class Worker(Server):
    def __init__(self, folder, database_url, **variables):
        super().__init__(folder, database_url, TRACEGRADE_ROLE="worker", **variables)

    def _read_banner(self):
        banner = "".join(self.process.stdout.readline() for _ in range(3))
        assert "is ready, as a worker" in banner, self.log
        self.url = re.search(r"(http\S+)/readyz", banner)[1]
