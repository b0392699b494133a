"""Score the example tutor's traces, and catch a bad release of it. Arguments are passed to `tracegrade serve`."""

import itertools
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import httpx

from examples.math_tutor.agent import SERVICE, MathTutor
from examples.math_tutor.scripted_model import ScriptedModel
from tracegrade.api.cli.own_server import own_server_environment

MONITOR = {
    "name": "tutor-health",
    "type": "future",
    "interval_seconds": 1,
    "filter": {"service": SERVICE},
    "evaluators": [
        {"evaluator": "step_success_rate", "params": {"min_success_rate": 1.0}},
        {"evaluator": "tool_coverage", "params": {"required_tools": ["sumTool"]}},
        {"evaluator": "sequence_adherence", "params": {"expected_sequence": ["sumTool", "subtractTool"]}},
    ],
}
_QUESTIONS = (
    "What is {} + {} - {}?",
    "What is {} + {} - {} / 0?",
    "Do {} + {} in your head.",
    "Work out {} + {} - {}.",
)
_SECONDS_BETWEEN_QUESTIONS = 5
_RUNS_BEFORE_THE_RELEASE = 120
_RUNS_AFTER_IT = 60
_ALERT_SECONDS = 60
_NEEDS_KEYS = """
This server needs keys, and the demo has none. Run it on loopback, with no keys.
To see it from another machine, forward the port: ssh -L 4318:127.0.0.1:4318 HOST"""
_RELEASE = """
Version 1.0 has answered {before} questions. Now 1.1 ships with a shorter system prompt, and answers {after}.
Nothing crashes, and its answers look fine. Drift detection needs no monitor or rule...
"""
_NEXT_STEPS = """
Version 1.1 goes on answering a question every {seconds} seconds.
The dashboard is at {url}, and the alert at {url}/alerts/{alert_id}. Or try:

  The alert, with its figures and example traces
    curl {api}/alerts/{alert_id}
  The results of the trace in which it skipped its tools
    curl {api}/traces/{trace_id}/scores
  Every trace that failed a check
    curl '{api}/traces?passed=false'
  Means and pass rates
    curl {api}/monitors/tutor-health/summary
  A question of your own
    OTEL_EXPORTER_OTLP_ENDPOINT={url} .venv/bin/python -m examples.math_tutor 'What is 7 * 6?'
  Your own agent (see docs/frameworks.md)
    export OTEL_EXPORTER_OTLP_ENDPOINT={url}

Press Ctrl-C to stop. The demo's data is then deleted.
"""


def questions() -> Iterator[str]:
    for template in itertools.cycle(_QUESTIONS):
        yield template.format(*(random.randint(2, 99) for _ in range(3)))


def describe(question: str, answer: str, scores: dict[str, Any]) -> str:
    verdict = "pass" if scores["passed"] else "FAIL"
    faults = [
        f"\n{'':14}{item['evaluator']}: {item['explanation']}" for item in scores["items"] if item["passed"] is False
    ]
    return f"  {verdict}  {scores['score']:.2f}  {question}  ->  {answer}{''.join(faults)}"


def describe_alert(alert: dict[str, Any]) -> str:
    prompt = alert["details"]["causes"]["system_prompt"]
    others = ", ".join(each["subject"] for each in alert["details"]["signals"][1:])
    lines = (alert["message"], f"Before: {prompt['before']}", f"After:  {prompt['after']}", f"Moved with it: {others}")
    return "  ALERT  " + f"\n{'':9}".join(lines)


def await_alert(client: httpx.Client) -> dict[str, Any]:
    deadline = time.monotonic() + _ALERT_SECONDS
    while time.monotonic() < deadline:
        for alert in client.get("/alerts", params={"kind": "drift", "state": "firing"}).json()["items"]:
            return alert
        time.sleep(0.2)
    sys.exit(f"No drift alert came in {_ALERT_SECONDS} seconds. Is drift detection turned off?")


def play(url: str) -> None:
    api = f"{url}/api/v1"
    with (
        httpx.Client(base_url=api, timeout=70, trust_env=False) as client,
        closing(MathTutor(f"{url}/v1/traces")) as tutor,
        closing(MathTutor(f"{url}/v1/traces", ScriptedModel(from_memory=True))) as released,
    ):
        if client.get("/status").status_code == httpx.codes.UNAUTHORIZED:
            sys.exit(_NEEDS_KEYS)
        client.delete(f"/monitors/{MONITOR['name']}")  # left by an earlier demo, if --data-dir was given
        client.post("/monitors", json=MONITOR).raise_for_status()
        print("\nAn example math tutor is answering. Its model is a script, not a real LLM, and errs on purpose.")
        print("A trace is scored once it has been quiet for a few seconds...\n", flush=True)
        asking = questions()
        asked = [(question, *tutor.ask(question)) for question in itertools.islice(asking, len(_QUESTIONS))]
        for question in itertools.islice(asking, _RUNS_BEFORE_THE_RELEASE - len(asked)):
            tutor.ask(question)
        for question, answer, trace_id in asked:
            print(describe(question, answer, client.get(f"/traces/{trace_id}/scores?wait=60").json()))
        skipped_tools = next(trace_id for question, _, trace_id in asked if "in your head" in question)
        print(_RELEASE.format(before=_RUNS_BEFORE_THE_RELEASE, after=_RUNS_AFTER_IT), flush=True)
        for question in itertools.islice(asking, _RUNS_AFTER_IT):
            released.ask(question)
        alert = await_alert(client)
        print(describe_alert(alert))
        places = {"api": api, "url": url, "trace_id": skipped_tools, "alert_id": alert["id"]}
        print(_NEXT_STEPS.format(seconds=_SECONDS_BETWEEN_QUESTIONS, **places), flush=True)
        for question in asking:
            time.sleep(_SECONDS_BETWEEN_QUESTIONS)
            released.ask(question)


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="tracegrade-demo-") as folder:
        command = [str(Path(sys.executable).with_name("tracegrade")), "serve", "--data-dir", folder, *sys.argv[1:]]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=own_server_environment()) as server:
            try:
                banner = "".join(itertools.islice(server.stdout or (), 5))
                if (address := re.search(r"OTLP/HTTP +(\S+)", banner)) is None:
                    print('For other ports: make demo ARGS="--port 14318 --grpc-port 14317"', file=sys.stderr)
                    return 1
                print(banner, end="")
                with suppress(KeyboardInterrupt):
                    play(address[1])
            finally:
                server.terminate()
    return 0


if __name__ == "__main__":
    sys.exit(main())
