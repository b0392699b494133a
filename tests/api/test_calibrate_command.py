from typer.testing import CliRunner

from tests.support.server import Server
from tests.support.spans import a_run
from tracegrade.api.cli.main import app


def test_calibrate_reports_and_tries_a_file(tmp_path):
    source = "def evaluate(trace):\n    return {}\n"
    (tmp_path / "draft.py").write_text(source.format("'5' in trace.output"))
    (tmp_path / "all.yaml").write_text("evaluators:\n- {name: other, prompt: Be fair.}\n")
    with Server(tmp_path) as server:

        def calibrate(*options):
            arguments = ["calibrate", "sums", "--server", server.url, *map(str, options)]
            return CliRunner().invoke(app, arguments, catch_exceptions=False)

        server.create("/evaluators", name="sums", source=source.format(True))
        server.create("/monitors", name="health", evaluators=["sums"], interval_seconds=1)
        traces = {True: a_run(), False: a_run(answer="It is 6.")}
        for trace in traces.values():
            server.send(trace.export())
        for passed, trace in traces.items():
            server.scores(trace.id)
            server.create("/labels", evaluator="sums", trace_id=trace.id, passed=passed, comment="\x1b[2JAn example.")

        report = calibrate().output
        assert "agreement 50%" in report
        assert f"{traces[False].id} labelled fail: \\x1b[2JAn example." in report
        assert "The draft fixes 1 and breaks 0." in calibrate("--try", tmp_path / "draft.py").output
        assert "2 labels: 0 judge calls" in calibrate("--try", tmp_path / "draft.py", "--dry-run").output
        assert "a list `evaluators:` that has 'sums'" in calibrate("--try", tmp_path / "all.yaml").output
        assert calibrate("--dry-run").exit_code == 2
