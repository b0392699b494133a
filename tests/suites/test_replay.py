"""The real `tracegrade test`, against one real server."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass

import pytest

from tests.suites.scripted_agent import Raw, ScriptedAgent
from tests.support.model_server import Refusal
from tests.support.postgres import free_port
from tests.support.server import TRACEGRADE, Server, eventually
from tests.support.spans import TraceBuilder

SUM = {"id": "sum", "message": "2 + 3?", "answer": "It is 5.", "tool_calls": ["sumTool(a=2, b=3)"]}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), TRACEGRADE_SETTLE_SECONDS="0.2") as server:
        yield server


@pytest.fixture
def agent(server):
    """By default it calls sumTool, and answers."""

    def script(asked):
        server.send(asked.trace(tools=["sumTool"]).export())
        return {"response": "It is 5."}

    with ScriptedAgent(script) as agent:
        yield agent


@dataclass
class Outcome:
    code: int
    printed: str
    report: dict

    @property
    def trials(self):
        return {trial["thread"]: trial for trial in self.report["trials"]}

    @property
    def ends(self):
        return {thread: (trial["status"], trial["reason"]) for thread, trial in self.trials.items()}


@pytest.fixture
def run(server, agent, tmp_path):
    def command(*options, asking=None, **suite):
        suite = {"agent": {"url": agent.url} | (asking or {}), "threads": [SUM], "trace_timeout_seconds": 30} | suite
        (tmp_path / "suite.yaml").write_text(json.dumps(suite))
        return [TRACEGRADE, "test", str(tmp_path / "suite.yaml"), "--server", server.url, *options]

    def run(*options, variables=None, **suite):
        words = command("--json", str(tmp_path / "report.json"), *options, **suite)
        done = subprocess.run(words, capture_output=True, text=True, env=os.environ | (variables or {}), timeout=90)
        report = (tmp_path / "report.json").read_text() if done.returncode != 2 else "{}"
        return Outcome(done.returncode, " ".join((done.stdout + done.stderr).split()), json.loads(report or "{}"))

    run.command = command
    return run


def test_replays_are_marked_and_stay_out_of_monitors(run, server, agent):
    server.create("/monitors", name="live", interval_seconds=1, evaluators=["run_success"])
    outcome = run(trials=2, evaluators=["tool_trajectory", "exact_match"])

    assert outcome.code == 0, outcome.printed
    assert len({asked.body["session_id"] for asked in agent.asked}) == 2
    (trace_id,) = outcome.trials["sum"]["turns"][0]["trace_ids"]
    assert server.get(f"/traces/{trace_id}").items() >= {"origin": "replay", "complete": True}.items()
    scores = server.scores(trace_id)
    assert (scores["items"], "replay" in scores["monitors"][0]["explanation"]) == ([], True)
    assert trace_id not in str(server.get("/traces", origin="live"))


def test_an_agent_that_does_not_propagate_is_found_by_its_session(run, server, agent):
    def script(asked):
        tools = ["sumTool"] if "+" in asked.body["message"] else []
        server.send(asked.trace(joined=False, session=asked.body["sessionId"], tools=tools).export())
        return Raw(json.dumps({"message": "It is 5."}), 201)

    agent.script = script
    turns = [{"message": "Hi", "tool_calls": []}, {"message": "2 + 3?", "tool_calls": "sumTool"}] * 2
    ballerina = {"request": {"sessionId": "{session_id}", "message": "{message}"}, "response": "message"}
    outcome = run(asking=ballerina, threads=[{"id": "chat", "turns": turns}])

    assert outcome.code == 0, outcome.printed
    assert set(agent.asked[0].body) == {"sessionId", "message"}
    trace_ids = [trace_id for turn in outcome.trials["chat"]["turns"] for trace_id in turn["trace_ids"]]
    assert [server.get(f"/traces/{trace_id}")["origin"] for trace_id in set(trace_ids)] == ["replay"] * 4


@pytest.mark.parametrize("joined", [True, False])
def test_bare_calls_with_no_span_above_them_make_one_turn(run, server, agent, joined):
    def script(asked):
        _, trace_id, parent, _ = asked.headers["traceparent"].split("-")
        session = {"session.id": asked.body["session_id"]}
        for step in ("tool", "llm"):
            trace, under = TraceBuilder(time.time_ns()), bytes.fromhex(parent) if joined else None
            trace.id = trace_id if joined else trace.id
            if step == "tool":
                trace.span(
                    "tool", under, session | {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "sumTool"}
                )
            else:
                trace.llm(under, attributes=session)
            server.send(trace.export())
        return {"response": "It is 5."}

    agent.script = script
    outcome = run(threads=[SUM | {"tool_calls": ["sumTool"]}], evaluators=["tool_trajectory", "exact_match"])
    assert outcome.code == 0, outcome.printed


def test_a_streamed_answer_comes_from_the_trace_and_goes_into_the_history(run, server, agent):
    def script(asked):
        server.send(asked.trace(answer=f"Reply {len(asked.body['messages'])}").export())
        return Raw("data: Rep\n\ndata: ly\n\n", content_type="text/event-stream")

    agent.script = script
    turns = [{"message": 'Say "{session_id}"', "answer": "Reply 1"}, {"message": "Again", "answer": "Reply 3"}]
    asking = {"request": {"messages": "{messages}"}, "headers": {"Authorization": "Bearer ${AGENT_AUTH}"}}
    outcome = run(
        asking=asking, threads=[{"turns": turns}], evaluators=["exact_match"], variables={"AGENT_AUTH": "abc"}
    )

    assert outcome.code == 0, outcome.printed
    assert [message["content"] for message in agent.asked[1].body["messages"]] == [
        'Say "{session_id}"',
        "Reply 1",
        "Again",
    ]
    assert agent.asked[0].headers["authorization"] == "Bearer abc"


def test_threads_run_side_by_side(run, agent):
    together, answer = threading.Barrier(4, timeout=30), agent.script
    agent.script = lambda asked: (together.wait(), answer(asked))[1]
    assert run(threads=[SUM | {"id": str(number)} for number in range(4)]).code == 0


def test_what_could_not_be_evaluated_is_neither_a_pass_nor_a_failure(run, server, agent):
    def script(asked):
        match asked.body["message"]:
            case "apology":
                server.send(asked.trace(error="401: token expired").export())
            case "crash with a cause":
                server.send(asked.trace(error="429: slow down").export())
                return Raw("Internal Server Error", 500)
            case "crash":
                return Raw("Boom", 500)
            case "refusal":
                return Raw(f"Bad key {asked.headers['x-key']}", 401)
            case "other shape":
                return {"text": "It is 5."}
            case "unlinked":
                server.send(asked.trace(joined=False).export(service="lost-tutor"))
            case "slow":
                release.wait(30)
        return {"response": "Sorry."}

    agent.script, release = script, threading.Event()
    messages = ("apology", "crash with a cause", "crash", "refusal", "other shape", "unlinked", "slow")
    outcome = run(
        asking={"headers": {"X-Key": "${AGENT_AUTH}"}, "timeout_seconds": 2},
        variables={"AGENT_AUTH": "hunter2-hunter2"},
        threads=[
            {"id": each, "turns": [{"message": each, "tool_calls": []}], "verify": ["false"]} for each in messages
        ],
        evaluators=[{"evaluator": "tool_trajectory", "params": {"match_mode": "subset"}}, "run_success"],
        trace_timeout_seconds=3,
    )
    release.set()

    reasons = (
        "agent_unavailable",
        "agent_unavailable",
        "agent_error",
        "agent_refused",
        "reply_unreadable",
        "no_trace",
        "agent_timeout",
    )
    assert outcome.ends == {message: ("error", reason) for message, reason in zip(messages, reasons, strict=True)}
    assert outcome.code == 3
    assert "lost-tutor" in outcome.trials["unlinked"]["explanation"]
    assert "it has text" in outcome.trials["other shape"]["explanation"]
    assert "hunter2" not in outcome.printed + str(outcome.report)


def test_a_run_that_crashes_after_its_model_answered_is_a_regression(run, server, agent):
    def script(asked):
        trace = asked.trace(tools=["sumTool"])
        if asked.body["message"] != "gateway":
            trace.spans[0].status.code, trace.spans[0].status.message = 2, "Recursion limit of 8 reached"
        if asked.body["message"] == "no model":
            del trace.spans[1:]
        server.send(trace.export())
        return Raw("Internal Server Error", 500)

    agent.script = script
    outcome = run(threads=[SUM | {"id": each, "message": each} for each in ("loop", "gateway", "no model")])

    assert list(outcome.ends.values()) == [("failed", "agent_crashed"), *[("error", "agent_error")] * 2]
    assert (outcome.code, "Recursion limit of 8" in outcome.printed) == (1, True)


def test_a_slow_turn_is_not_graded_on_its_first_steps(run, server, agent):
    def script(asked):
        first, last = asked.trace(), asked.trace(tools=["sumTool"])
        server.send(first.export())
        server.scores(first.id)
        time.sleep(1.2)  # a slow step
        threading.Timer(0.5, server.send, [last.export()]).start()  # the exporter's next batch
        return {"response": "It is 5."}

    agent.script = script
    outcome = run(trace_timeout_seconds=3)
    assert outcome.code == 0, outcome.printed


def test_a_key_in_the_url_is_masked(run, agent):
    agent.script = lambda asked: Raw(f"Cannot POST {asked.path}", 404)
    outcome = run(asking={"url": agent.url + "?code=${AGENT_AUTH}"}, variables={"AGENT_AUTH": "hunter2-hunter2"})
    assert "/chat?code=[masked]" in outcome.trials["sum"]["explanation"]


def test_a_started_agent_does_not_outlive_a_killed_run(run, tmp_path):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    port = free_port()
    listen = f"import socket, time; held = socket.create_server(('127.0.0.1', {port}), backlog=999); time.sleep(90)"
    asking = {"url": f"http://127.0.0.1:{port}", "start": [sys.executable, "-c", listen]}
    with subprocess.Popen(run.command(asking=asking, setup="touch began")) as process:
        eventually((tmp_path / "began").exists)
        assert is_listening()
        process.kill()
    eventually(lambda: not is_listening())


def test_an_agent_that_is_not_there_is_exit_3(run):
    outcome = run(asking={"url": f"http://127.0.0.1:{free_port()}/chat"})
    assert (outcome.code, outcome.ends) == (3, {"sum": ("error", "agent_unreachable")})


def test_a_judge_that_is_down_leaves_the_verdict_open_unless_a_rule_has_failed(run, server, model):
    server.create("/providers", name="judge", model="openai/judge", api_base=model.url)
    judge = {"evaluator": "semantic_similarity", "params": {"provider": "judge", "max_retries": 0}}
    assert run(evaluators=["tool_trajectory", judge]).code == 0
    assert "It is 5." in model.calls[0].prompt

    model.script = lambda _: Refusal(503)
    outcome = run(
        evaluators=["tool_trajectory", judge], threads=[SUM, SUM | {"id": "wrong", "tool_calls": []}], min_pass_rate=0.5
    )
    assert (outcome.code, outcome.ends) == (
        3,
        {"sum": ("error", "judge_unreachable"), "wrong": ("failed", "tool_trajectory")},
    )


def test_a_suite_that_checks_nothing_is_exit_3(run):
    outcome = run(threads=[], queries=["2 + 3?"])
    assert (outcome.code, [trial["status"] for trial in outcome.report["trials"]]) == (3, ["unchecked"])


def test_a_case_can_override_the_evaluators_and_a_tag_can_have_its_own_gate(run, tmp_path):
    (tmp_path / "cases.csv").write_text("id,message,tool_calls,tags\nloose,Hi,none,\nhard,Hi,divideTool,capability\n")
    superset = {"evaluator": "tool_trajectory", "params": {"match_mode": "superset"}}
    whole = {"evaluator": "tool_coverage", "level": "session"}
    threads = [
        {"id": "loose", "evaluators": [superset]},
        {"id": "two", "turns": [{"message": "a", "tool_calls": "sumTool"}] * 2},
    ]
    suite = {"evalset": "cases.csv", "threads": threads, "evaluators": ["tool_trajectory", whole]}

    outcome = run(**suite, min_pass_rate={"capability": 0})
    assert (outcome.code, [status for status, _ in outcome.ends.values()]) == (0, ["passed", "failed", "passed"])
    assert [finding["score"] for finding in outcome.trials["two"]["findings"]] == [1]
    assert run("--tag", "capability", **suite).ends == {"hard": ("failed", "tool_trajectory")}


def test_verify_checks_the_real_outcome_and_teardown_always_runs(run, agent, tmp_path):
    answer = agent.script

    def script(asked):
        if asked.body["message"] == "honest":
            (tmp_path / asked.body["session_id"] / "booking").touch()
        return answer(asked)

    agent.script = script
    outcome = run(
        setup=["mkdir", "{session_id}"],
        verify='test -f "$TRACEGRADE_SESSION_ID/booking" || { echo "No booking, though it said: $(cat)"; exit 1; }',
        teardown='echo "$TRACEGRADE_THREAD" >> torn-down',
        threads=[
            SUM | {"id": "honest", "message": "honest"},
            SUM | {"id": "liar"},
            SUM | {"id": "$(touch pwned)", "setup": "exit 4"},
            SUM | {"id": "typo", "verify": "no-such-program"},
        ],
    )

    assert list(outcome.ends.values()) == [
        ("passed", None),
        ("failed", "verify"),
        ("error", "setup_failed"),
        ("error", "verify_failed"),
    ]
    assert (outcome.code, "No booking, though it said: It is 5." in outcome.printed) == (1, True)
    assert sorted((tmp_path / "torn-down").read_text().splitlines()) == sorted(outcome.ends)
    assert not (tmp_path / "pwned").exists()


COMMAND_AGENT = """
import json, os, sys, urllib.request
from tests.suites.scripted_agent import Asked
request = json.load(sys.stdin)
assert request["message"] == sys.argv[1] == os.environ["TRACEGRADE_MESSAGE"]
body = Asked("", {"traceparent": os.environ["TRACEPARENT"]}, request).trace(tools=["sumTool"]).export()
url = os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/v1/traces"
urllib.request.urlopen(urllib.request.Request(url, body, {"content-type": "application/x-protobuf"}))
print("It is 5." if "plain" in sys.argv[1] else "a line of log\\n" + json.dumps({"response": "It is 5."}))
sys.exit("Out of cheese" if "fail" in sys.argv[1] else 0)
"""


def test_an_agent_can_be_a_command(run, tmp_path):
    (tmp_path / "agent.py").write_text(COMMAND_AGENT)
    outcome = run(
        agent={"command": [sys.executable, "agent.py", "{message}"]},
        threads=[SUM | {"id": each, "message": f"{each}; $(touch pwned)"} for each in ("plain", "json", "fail")],
        evaluators=["tool_trajectory", "exact_match"],
        variables={"PYTHONPATH": os.getcwd()},
    )
    assert list(outcome.ends.values()) == [("passed", None), ("passed", None), ("error", "agent_error")]
    assert "Out of cheese" in outcome.printed


def test_an_agent_that_cannot_start_says_why(run):
    outcome = run(asking={"url": f"http://127.0.0.1:{free_port()}", "start": "echo No such module >&2; exit 1"})
    assert (outcome.code, outcome.ends) == (3, {"sum": ("error", "agent_not_started")})
    assert "No such module" in outcome.printed


def test_an_interrupted_run_tears_down_and_never_passes(run, agent, tmp_path):
    release = threading.Event()
    agent.script = lambda _: release.wait(30)
    with subprocess.Popen(run.command(teardown="touch torn-down"), stdout=subprocess.DEVNULL) as process:
        eventually(lambda: agent.asked)
        process.send_signal(signal.SIGTERM)
    release.set()
    assert (process.returncode, (tmp_path / "torn-down").exists()) == (3, True)


@pytest.mark.parametrize(
    ("suite", "said"),
    [
        ({"evaluators": ["tool_trajectry"]}, "evaluators[0].evaluator: There is no evaluator named"),
        (
            {"threads": [SUM | {"evaluators": [{"evaluator": "exact_match", "params": {"x": 1}}]}]},
            "threads[0].evaluators[0].params.x",
        ),
        ({"evalset": "nowhere"}, "'nowhere' is neither a file nor a stored evalset"),
    ],
)
def test_what_only_the_server_can_check_is_still_exit_2_before_anything_is_sent(run, agent, suite, said):
    outcome = run(**suite)
    assert (outcome.code, agent.asked) == (2, [])
    assert said in outcome.printed
