import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from tests.support.postgres import free_port
from tests.support.server import TRACEGRADE, Server

REPOSITORY = Path(__file__).parents[2]


def environment(**variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("TRACEGRADE_", "OTEL_"))}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return inherited | {"PATH": path, "PYTHONPATH": str(REPOSITORY)} | variables


def test_the_tutorial_passes_then_fails_then_cannot_tell(tmp_path):
    script = "\n".join(re.findall(r"```sh\n(.*?)```", (REPOSITORY / "docs/suite-tutorial.md").read_text(), re.DOTALL))
    with Server(tmp_path, TRACEGRADE_SETTLE_SECONDS="0.7") as server:
        script = script.replace(". .venv/bin/activate", "").replace("http://127.0.0.1:4318", server.url)
        script = script.replace("8000", str(free_port()))
        printed = subprocess.check_output(["sh", "-c", script], text=True, cwd=tmp_path, env=environment())
        runs = server.get("/suites/math-tutor/runs")["items"]

    _, passed, failed, expired, history = re.split(r"(?=Suite math-tutor: run 1)|exit \d\n", printed, maxsplit=4)
    assert re.findall(r"exit (\d)\n", printed) == ["0", "1", "3"], printed
    assert "4 passed" in passed
    assert re.search(r"sumTool\(a=2, b=3\) .*\(no calls\)", failed), failed
    assert ("agent_unavailable" in expired, "expired" in expired) == (True, True)
    assert (len(runs), "100" in history) == (3, True)


def test_with_no_server_one_command_runs_the_collector_and_the_agent_and_keeps_the_history(tmp_path):
    port, ports = free_port(), ["--port", str(free_port()), "--grpc-port", "0"]
    (tmp_path / "mine.yaml").write_text(
        "evaluators:\n- {name: short, source: 'def evaluate(t): return len(t.output) < 20'}"
    )
    (tmp_path / "suite.yaml").write_text(
        f"agent: {{start: [python, -m, examples.math_tutor, --serve, {port}], url: 'http://127.0.0.1:{port}/chat'}}\n"
        "threads: [{message: 2 + 3, tool_calls: sumTool}]\ndefinitions: mine.yaml\nevaluators: [tool_trajectory, short]"
    )
    git = "git init -q && git add . && git -c user.name=CI -c user.email=ci@example.com commit -qm Start"
    git += " && git rev-parse HEAD"
    commit = subprocess.check_output(git, shell=True, cwd=tmp_path, text=True).strip()
    options = {"cwd": tmp_path, "env": environment(TRACEGRADE_SETTLE_SECONDS="0.7"), "text": True}

    subprocess.run([TRACEGRADE, "test", "suite.yaml", "--junit", "out/junit.xml", *ports], check=True, **options)

    assert len(list(ElementTree.parse(tmp_path / "out/junit.xml").iter("testcase"))) == 1
    assert commit in subprocess.check_output([TRACEGRADE, "history", "suite.yaml", "--json"], **options)
    assert subprocess.check_output(["git", "status", "--porcelain"], **options) == "?? out/\n"


def test_a_suites_own_server_keeps_out_of_a_shared_store_and_history_follows_its_folder(tmp_path):
    (tmp_path / "suite.yaml").write_text("agent: {command: echo Hello}\nqueries: [Hi]\ntrace_timeout_seconds: 0.1")
    variables = {"DATABASE_URL": f"sqlite:///{tmp_path}/shared.db", "ROLE": "worker", "DATA_DIR": "kept"}
    settings = environment(**{f"TRACEGRADE_{name}": value for name, value in variables.items()})

    def tracegrade(*arguments):
        return subprocess.run([TRACEGRADE, *arguments], cwd=tmp_path, env=settings, text=True, capture_output=True)

    assert "No run is kept in kept" in tracegrade("history", "suite.yaml").stderr
    assert not (tmp_path / "kept").exists()
    assert "no_trace" in tracegrade("test", "suite.yaml", "--port", "0", "--grpc-port", "0").stdout
    assert "\topen\t" in tracegrade("history", "suite.yaml").stdout
    assert not (tmp_path / "shared.db").exists()
