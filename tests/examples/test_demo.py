import os
import re
import subprocess
import sys
from itertools import takewhile

import httpx


def test_the_demo_scores_the_tutor_and_catches_its_bad_release_and_its_suggestions_work():
    command = [sys.executable, "-m", "examples.demo", "--port", "0", "--grpc-port", "0", "--settle-seconds", "0.3"]
    for_another_server = {"TRACEGRADE_ADMIN_KEY": "k" * 16, "TRACEGRADE_DATABASE_URL": "mysql://"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | for_another_server) as demo:
        try:
            shown = "".join(takewhile(lambda line: "Ctrl-C" not in line, demo.stdout))
            suggested = re.findall(r"curl '?([^'\s]+)", shown)
            alert, scores, failed, summary = (httpx.get(url).json() for url in suggested)
            url = re.search(r"ENDPOINT=(\S+)", shown)[1]
            own = subprocess.check_output(
                [sys.executable, "-m", "examples.math_tutor", "What is 7 * 6?"],
                env=os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": url},
                text=True,
            )
            own_trace = httpx.get(f"{url}/api/v1/traces/{own.split()[-1]}").json()
        finally:
            demo.terminate()

    assert demo.returncode == 0
    assert re.findall(r"^  (pass|FAIL)", shown, re.MULTILINE) == ["pass", "FAIL", "FAIL", "pass"]
    assert re.search(
        r"ALERT  sumTool: called in 75% of runs on 1.0, 0% of \d+ runs on 1.1. The system prompt ch", shown
    )
    assert (alert["subject"], alert["state"]) == ("sumTool", "firing")
    assert "not a real LLM" in shown
    assert [item["score"] for item in scores["items"]] == [None, 0, 0]
    assert len(failed["items"]) >= 2
    assert len(summary["evaluators"]) == 3
    assert (own_trace["output"], own_trace["tool_calls"][0]["name"]) == ("7 * 6 = 42", "multiplyTool")


def test_the_demo_says_why_it_cannot_use_a_server_that_needs_keys():
    command = [sys.executable, "-m", "examples.demo", "--port", "0", "--grpc-port", "0", "--require-keys"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "the demo has none" in done.stderr, "Traceback" in done.stderr) == (1, True, False)


def test_the_tutor_says_what_it_needs():
    done = subprocess.run([sys.executable, "-m", "examples.math_tutor"], capture_output=True, text=True, timeout=60)
    assert (done.returncode, "give a question" in done.stderr) == (2, True)
