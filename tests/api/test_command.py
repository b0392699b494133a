import os
import socket
import subprocess
import sys
from pathlib import Path

from tests.support.postgres import free_port
from tests.support.server import TRACEGRADE, Server, eventually
from tests.support.spans import a_run

RECORDINGS = Path(__file__).parents[1] / "recordings"


def tracegrade(*arguments, **variables):
    command = [TRACEGRADE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, env=os.environ | variables)


def test_import_loads_every_good_file_and_names_a_bad_one(tmp_path):
    (bad := tmp_path / "[notes].txt").write_text("not a trace")
    files = [RECORDINGS / "openai-sdk-otel-logs" / name for name in ("one_tool.logs.pb", "one_tool.pb")]
    with Server(tmp_path) as server:
        first = tracegrade("import", *files, "--server", server.url)
        second = tracegrade("import", bad, RECORDINGS / "vercel-ai/no_tool.otlp.json", TRACEGRADE_SERVER=server.url)
        rows = eventually(lambda: len(rows := server.get("/traces")["items"]) == 2 and rows)

    assert (first.returncode, first.stdout) == (0, "Imported 3 spans and 8 log records.\n")
    assert (second.returncode, second.stdout) == (1, "Imported 3 spans.\n")
    assert f"{bad}: It is not OTLP" in second.stderr
    assert {row["origin"] for row in rows} == {"import"}
    assert "48 + 17 = 65." in [row["output"] for row in rows]


def test_import_with_no_server_says_what_to_do():
    result = tracegrade("import", RECORDINGS / "strands/no_tool.pb", "--server", f"127.0.0.1:{free_port()}")
    assert result.returncode == 1
    assert "Start `tracegrade serve`" in result.stderr


def test_a_server_that_cannot_start_says_why_in_one_line(tmp_path):
    (tmp_path / "file").touch()
    serve = ("serve", "--port", 0, "--grpc-port", 0, "--data-dir", tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken, Server(tmp_path):
        failures = {
            "Another Tracegrade is serving": tracegrade(*serve, "--data-dir", tmp_path / "data"),
            "--grpc-port: Cannot listen": tracegrade(*serve, "--grpc-port", taken.getsockname()[1]),
            "TRACEGRADE_SETTLE_SECONDS: ": tracegrade(*serve, TRACEGRADE_SETTLE_SECONDS="soon"),
            "--settle-seconds: ": tracegrade(*serve, "--settle-seconds", -1),
            "cannot be opened": tracegrade(*serve, "--data-dir", tmp_path / "file" / "data"),
            "refused": tracegrade(*serve, "--database-url", f"postgres://me:secret@127.0.0.1:{free_port()}/db"),
        }
    for cause, result in failures.items():
        (line,) = result.stderr.splitlines()
        assert result.returncode != 0
        assert cause in line
        assert "secret" not in line


def test_either_option_asks_for_help():
    assert tracegrade("serve", "-h").stdout == tracegrade("serve", "--help").stdout != ""


def test_heavy_libraries_load_only_where_they_are_used():
    def loaded(module):
        script = f"import sys, {module}; print(*sys.modules)"
        return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())

    assert not loaded("tracegrade.api.cli.main") & {"sqlalchemy", "pydantic", "grpc"}
    assert not loaded("tracegrade.api.server") & {"litellm", "httpx"}
    worker = "tracegrade.api.child, tracegrade.monitors.worker, tracegrade.monitors.exports.sending"
    assert not loaded(worker) & {"litellm", "fastapi", "grpc", "httpx"}


def test_reindex_applies_a_new_setting_to_old_traces_and_scores_nothing_again(tmp_path, database_url):
    trace = a_run(attributes={"app.chat": "chat-1"})
    with Server(tmp_path, database_url) as server:
        assert tracegrade("reindex", "--server", server.url).stdout == "Read 0 traces again.\n"
        server.create("/monitors", name="m", interval_seconds=1, evaluators=[{"evaluator": "step_success_rate"}])
        server.send(trace.export())
        before = server.scores(trace.id), server.get("/services")
    with Server(tmp_path, database_url, TRACEGRADE_SESSION_ATTRIBUTES="other, app.chat") as server:
        assert server.get("/traces", session_id="chat-1")["items"] == []
        assert tracegrade("reindex", "--server", server.url).stdout == "Read 1 traces again.\n"
        (row,) = server.get("/traces", session_id="chat-1", q="what")["items"]
        assert (row["state"], row["revision"]) == ("settled", 1)
        assert (server.scores(trace.id), server.get("/services")) == before
