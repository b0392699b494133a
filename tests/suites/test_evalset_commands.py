import json
from contextlib import nullcontext

import pytest
from typer.testing import CliRunner

from tests.support.spans import a_run
from tracegrade.api.cli import connection
from tracegrade.api.cli.main import app

pytestmark = pytest.mark.filterwarnings("ignore:You should not use the 'timeout' argument")


@pytest.fixture
def evalset(sqlite_rig, monkeypatch, tmp_path):
    monkeypatch.setattr(connection, "connected", lambda _server: nullcontext(sqlite_rig.http))
    monkeypatch.chdir(tmp_path)

    def run(*arguments, exit_code=0):
        result = CliRunner().invoke(app, ["evalset", *arguments], catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    return run


def test_a_trace_is_captured_corrected_and_reviewed(evalset, sqlite_rig, tmp_path):
    sqlite_rig.settle(run := a_run(answer="It is 6.\x1b[2J"))
    printed = evalset("add", "cases", "--trace", run.id)
    assert 'sumTool({"a": 2, "b": 3})' in printed
    assert "It is 6.\\x1b[2J" in printed

    evalset("export", "cases", "cases.yaml")
    (file := tmp_path / "cases.yaml").write_text(file.read_text().replace("is 6", "is 5"))
    assert "exists" in evalset("import", "cases.yaml", exit_code=1)
    assert evalset("import", "cases.yaml", "--replace") == "cases: 1 thread, 1 turn, 1 unreviewed.\n"
    assert "It is 5." in evalset("show", "cases", "--unreviewed")
    evalset("review", "cases", f"trace-{run.id[:8]}")
    assert evalset("list").splitlines()[1].startswith("cases\t1\t1\t0\t")

    assert "no thread" in evalset("delete", "cases", "--thread", "..", exit_code=1)
    evalset("delete", "cases", "--thread", f"trace-{run.id[:8]}")
    assert json.loads(evalset("show", "cases", "--json"))["threads"] == []
    evalset("delete", "cases")
    assert "no evalset named" in evalset("show", "cases", exit_code=1)


def test_a_file_is_converted_or_its_fault_is_named(evalset, tmp_path):
    (tmp_path / "a.csv").write_text("question,answer\nHi,Ho\n")
    evalset("convert", "a.csv", "a.evalset.json")
    (trace,) = json.loads((tmp_path / "a.evalset.json").read_text())["threads"][0]["traces"]
    assert (trace["userMessage"]["content"], trace["output"]["content"]) == ("Hi", "Ho")
    assert evalset("convert", "missing.csv", exit_code=1) == "tracegrade: missing.csv: No such file or directory.\n"
