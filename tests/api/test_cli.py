"""The real command, against one real server."""

import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest
from rich.cells import cell_len

from tests.support.server import TRACEGRADE, Server, eventually
from tests.support.spans import a_run
from tracegrade.api.cli.configuration_file import read_configuration
from tracegrade.api.cli.connection import connected

EXAMPLE = re.search(r"```yaml\n(.*?)```", (Path(__file__).parents[2] / "docs/cli.md").read_text(), re.DOTALL)[1]
HOSTILE = "=[red]x[/] \x1b]0;t\x07\n漢字" + " and so on" * 20


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("cli")) as server:
        trace = a_run(question=HOSTILE)
        server.trace_id = trace.id
        server.send(trace.export(service="shop"))
        server.send(b"".join(a_run().export(service="bulk") for _ in range(1005)))
        for name, source in {"works": "return 1.0", "crashes": "return 1 / 0"}.items():
            server.create("/evaluators", name=name, source=f"def evaluate(trace):\n    {source}\n")
            server.create(
                "/monitors", name=name, type="past", filter={"service": "shop"}, evaluators=[{"evaluator": name}]
            )
        server.scores(trace.id)
        yield server


@pytest.fixture
def tracegrade(server):
    def run(*arguments, stdout=subprocess.PIPE, **variables):
        environment = os.environ | {"TRACEGRADE_SERVER": server.url} | variables
        command = [TRACEGRADE, *map(str, arguments)]
        return subprocess.run(command, env=environment, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=60)

    return run


def test_the_documented_file_is_applied_once_and_exported(tracegrade, server, tmp_path, sqlite_rig):
    file, saved = tmp_path / "in.yaml", tmp_path / "out.yaml"
    file.write_text(EXAMPLE)
    dry = tracegrade("apply", file, "--dry-run", OPENAI_API_KEY="sk-hunter2").stdout
    assert "monitor tutor: created\n  each day, going by the last 24 hours: 0 traces" in dry
    assert tracegrade("apply", file, OPENAI_API_KEY="sk-hunter2").stdout.endswith(
        "3 created, 0 updated, 0 unchanged.\n"
    )
    assert server.get("/monitors/tutor")["filter"]["version"] == "1.10"
    assert "tutor\tfuture\tactive\t\t\t$0.00/$10.00\tjudge ok\n" in tracegrade("monitors").stdout
    assert "judge\topenai/gpt-4o-mini\t\tyes\t" in tracegrade("providers").stdout

    tracegrade("export", saved)
    assert "  # api_key: ${JUDGE_API_KEY}\n" in saved.read_text()
    assert "  prompt: |\n    Sums" in saved.read_text()
    assert "hunter2" not in saved.read_text()
    assert {change["action"] for change in json.loads(tracegrade("apply", saved, "--json").stdout)["changes"]} == {
        "unchanged"
    }
    sqlite_rig.api.post("/apply", json=read_configuration(saved).data).raise_for_status()
    assert sqlite_rig.get("/export") | {"left_out": None} == server.get("/export") | {"left_out": None}


def test_a_refusal_names_the_line_the_object_and_the_field(tracegrade, tmp_path):
    file = tmp_path / "in.yaml"
    file.write_text(
        "monitors:\n- name: m\n  evaluators:\n  - evaluator: tool_coverage\n    params: {required_tools: [7]}"
    )
    result = tracegrade("apply", file)
    assert (result.returncode, result.stdout) == (1, "")
    assert "in.yaml:5: monitor 'm': evaluators[0].params.required_tools[0]: " in result.stderr
    assert "Put it in quotes." in result.stderr


def test_a_limit_beyond_one_page_follows_cursors(tracegrade, server):
    eventually(lambda: server.get("/traces", service="bulk", limit=1000)["next_cursor"])
    traces = json.loads(tracegrade("traces", "--service", "bulk", "--no-error", "--limit", 1001, "--json").stdout)
    assert len({trace["trace_id"] for trace in traces}) == 1001


def test_trace_text_stays_text_in_a_pipe_and_on_a_terminal(tracegrade, server):
    titles, row = (line.split("\t") for line in tracegrade("traces", "--service", "shop").stdout.splitlines())
    assert row[titles.index("INPUT")].startswith(r"'=[red]x[/] \x1b]0;t\x07 漢字 and")
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stdout:
        tracegrade("traces", "--service", "shop", stdout=stdout, COLUMNS="100")
        _, line = shown.readline(), shown.readline().decode().rstrip()
    assert line.startswith(server.trace_id)
    assert r"=[red]x[/] \x1b]0;t\x07 漢字" in line
    assert cell_len(line) == 100


def test_scores_of_a_monitor_or_a_trace(tracegrade, server):
    assert "\terror: evaluator_failed\t" in tracegrade("scores", "crashes", "--status", "error").stdout
    assert tracegrade("scores", "works", "--failed", "--json").stdout == "[]\n"
    assert "\t1.00\tpassed\t" in tracegrade("scores", "--trace", server.trace_id, "--wait", 30).stdout
    assert tracegrade("scores", "--trace", "a" * 32, "--wait", 0.01).returncode == 1


def test_the_exit_code_says_whether_a_run_succeeded(tracegrade, server):
    first = server.get("/monitors/works")["last_run"]["id"]
    again = tracegrade("run", "works", "--rerun", first, "--bypass-cache", "--follow")
    assert again.returncode == 0
    assert "succeeded: 1 trace; 1 scored, 0 skipped, 0 errors.\nCost: $0.00" in again.stdout
    assert server.get("/monitors/works")["last_run"]["bypass_cache"]
    assert "\trerun\tsucceeded\t1/1\t" in tracegrade("runs", "works").stdout
    failed = tracegrade("follow", "crashes")
    assert failed.returncode == 1
    assert "Reasons: evaluator_failed 1." in failed.stdout


def test_a_problem_is_one_line(tracegrade):
    result = tracegrade("runs", "no?such")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == "tracegrade: There is no monitor named 'no?such'.\n"


def test_either_address_in_the_banner_finds_the_server_and_the_grpc_port_is_explained(tracegrade, server):
    assert "\nworks\t" in tracegrade("monitors", "--server", f"{server.url}/api/v1").stdout
    assert "not the gRPC one" in tracegrade("monitors", "--server", server.grpc).stderr


def test_a_bad_setting_is_named_as_it_was_given(tracegrade, tmp_path):
    by_variable = tracegrade("key", "recover", "--data-dir", tmp_path, TRACEGRADE_ADMIN_KEY="short")
    assert (by_variable.returncode, by_variable.stderr.split(": ")[1]) == (2, "TRACEGRADE_ADMIN_KEY")
    by_option = tracegrade(
        "backup", tmp_path / "b", "--database-url", "mysql://", TRACEGRADE_DATABASE_URL="sqlite:///a"
    )
    assert (by_option.returncode, by_option.stderr.split(": ")[1]) == (2, "--database-url")


def test_the_api_key_is_sent_as_a_bearer_token(server, monkeypatch):
    monkeypatch.setenv("TRACEGRADE_API_KEY", "tg-key")
    with connected(server.url) as client:
        assert client.get("/healthz").request.headers["authorization"] == "Bearer tg-key"


def test_client_commands_load_none_of_the_server():
    modules = ", ".join(f"tracegrade.api.cli.{name}" for name in ("main", "applying", "following"))
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"], text=True)
    assert not set(loaded.split()) & {"sqlalchemy", "fastapi", "pydantic", "tracegrade.collector.model"}
