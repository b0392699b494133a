"""The real server and the real command."""

import json
import subprocess
import time

from tests.monitors.test_exports import events
from tests.support.receiver import Receiver
from tests.support.server import TRACEGRADE, Server, eventually
from tests.support.spans import a_run


def test_a_bad_run_reaches_a_webhook_a_destination_and_the_lists(tmp_path):
    with Receiver() as hook, Receiver() as otlp, Server(tmp_path, TRACEGRADE_PUBLIC_URL="https://tg.test") as server:

        def tracegrade(*arguments):
            return subprocess.check_output([TRACEGRADE, *arguments, "--server", server.url])

        server.create("/webhooks", name="team", url=hook.url)
        server.create("/destinations", name="out", url=otlp.url)
        rule = {"below": 0.9, "min_samples": 1}
        server.create("/monitors", name="m", interval_seconds=1, evaluators=["step_success_rate"], alerts=[rule])
        trace = a_run(failing=["sumTool"], start=time.time_ns())
        server.send(trace.export())
        eventually(lambda: otlp.requests and server.get("/webhooks/team/deliveries", state="delivered")["items"])

        assert json.loads(hook.requests[0].body)["links"]["traces"] == [f"https://tg.test/traces/{trace.id}"]
        assert [event["trace"] for event in events(*otlp.requests)] == [trace.id]
        assert b"\tthreshold\tfiring\t" in tracegrade("alerts", "--state", "firing")
        assert b"team\tjson\t127.0.0.1\t\t0\t0\tdelivered\n" in tracegrade("webhooks")
        for format in ("csv", "jsonl"):
            served = server.api.get("/monitors/m/scores/export", params={"format": format})
            assert tracegrade("scores", "m", "--format", format) == served.content
    assert "Traceback" not in server.log
