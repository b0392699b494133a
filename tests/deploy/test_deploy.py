"""No container engine is needed: the files' own commands and variables are run as plain processes."""

import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.server import PROTOBUF, Server, Worker, eventually
from tests.support.spans import a_run
from tracegrade.api.settings import Settings

DEPLOY = Path(__file__).parents[2] / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
IMAGE_VARIABLES = dict(re.findall(r"(TRACEGRADE_\w+)=(\S+)", DOCKERFILE))
KEY = "a-long-random-string"


def documents(name):
    return list(yaml.safe_load_all((DEPLOY / name).read_text()))


def as_a_process(service, folder, database_url):
    """On loopback, where --require-keys stands in for the image's other address."""
    given = {name: re.sub(r"\$\{.*\}", KEY, value) for name, value in service["environment"].items()}
    variables = IMAGE_VARIABLES | given | {"TRACEGRADE_HOST": "127.0.0.1", "TRACEGRADE_REQUIRE_KEYS": "1"}
    assert {name.removeprefix("TRACEGRADE_").lower() for name in variables} - {"pgpassword"} <= {*Settings.model_fields}
    folder.mkdir()
    match service["command"]:
        case ["serve", "--role", "worker"]:
            return Worker(folder, database_url, **variables)
        case ["serve", "--role", role]:
            return Server(folder, database_url, TRACEGRADE_ROLE=role, **variables)
    assert service["command"] == ["serve"]
    return Server(folder, **variables)


@pytest.mark.parametrize("file", ["compose.yaml", "compose.postgres.yaml"])
def test_each_compose_file_scores_a_trace_and_logs_json(file, tmp_path, request):
    services = {name: each for name, each in documents(file)[0]["services"].items() if each["image"] == "tracegrade"}
    url = request.getfixturevalue("new_postgres_database")() if "postgres" in file else None
    with ExitStack() as running:
        server, *_ = (
            running.enter_context(as_a_process(each, tmp_path / name, url)) for name, each in services.items()
        )
        assert server.http.post("/v1/traces", content=b"", headers=PROTOBUF).status_code == 401
        server.http.headers["authorization"] = server.api.headers["authorization"] = f"Bearer {KEY}"
        server.create("/monitors", name="health", interval_seconds=1, evaluators=["run_success"])
        server.send((trace := a_run()).export())
        assert server.scores(trace.id)["score"] == 1
    (line,) = map(json.loads, server.log.splitlines())
    assert (line.keys(), line["level"]) == ({"time", "level", "logger", "message", "process"}, "WARNING")


def test_the_manifests_agree_with_the_image_and_the_compose_file():
    compose = documents("compose.postgres.yaml")[0]["services"]
    files = documents("kubernetes/kustomization.yaml")[0]["resources"]
    pods = [
        each["spec"]["template"]["spec"]
        for name in files
        for each in documents(f"kubernetes/{name}")
        if each["kind"] == "Deployment"
    ]
    for pod, role in zip(pods, ("collector", "worker"), strict=True):
        (container,) = pod["containers"]
        assert container["args"] == compose[role]["command"]
        assert f"USER {pod['securityContext']['runAsUser']}:" in DOCKERFILE
        assert container["ports"][0] == {"name": "http", "containerPort": int(IMAGE_VARIABLES["TRACEGRADE_PORT"])}
        assert [container[probe]["httpGet"]["path"] for probe in ("livenessProbe", "readinessProbe")] == [
            "/healthz",
            "/readyz",
        ]


def test_sigterm_answers_every_export_that_it_stores_and_exits_0(tmp_path):
    acknowledged = []

    def send_until_refused(url):
        with httpx.Client() as client:
            while True:
                try:
                    client.post(
                        f"{url}/v1/traces", content=(trace := a_run()).export(), headers=PROTOBUF
                    ).raise_for_status()
                except httpx.HTTPError:
                    return
                acknowledged.append(trace.id)

    with Server(tmp_path) as server, ThreadPoolExecutor(4) as senders:
        for _ in range(4):
            senders.submit(send_until_refused, server.url)
        eventually(lambda: len(acknowledged) > 20)
        server.process.send_signal(signal.SIGTERM)
        assert (server.process.wait(30), server.log) == (0, "")
    with Server(tmp_path) as server:
        eventually(lambda: [each["traces"] for each in server.get("/services")["items"]] == [len(acknowledged)])
