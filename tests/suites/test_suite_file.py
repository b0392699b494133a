import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracegrade.store.yaml_files import YamlError
from tracegrade.suites.evalsets.model import Turn
from tracegrade.suites.matching import assign_to_turns
from tracegrade.suites.replay.suite import read_suite
from tracegrade.suites.replay.templates import fill
from tracegrade.suites.replayed import SentTurn

AGENT = "agent: {url: 'http://127.0.0.1:8000/chat'}\n"
ASKS = AGENT + "queries: [Hi]\n"


@pytest.fixture
def cases(tmp_path):
    def read(text):
        (tmp_path / "suite.yaml").write_text(text)
        return read_suite(tmp_path / "suite.yaml").cases(None)

    return read


def test_the_manuals_examples_are_read(cases, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/suites.md").read_text()
    suite, agent, threads, _workflow = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "math-tutor.evalset.json").write_text('[{"id": "refund", "message": "Refund it."}]')
    refund, booking = (case.thread for case in cases(suite + threads))
    assert list(refund.tags) == ["regression"]
    assert [call.arguments for call in booking.turns[0].tool_calls] == [{"guests": 2, "time": "20:00"}]
    assert len(cases(agent + "queries: [Hi]")) == 1


def test_a_threads_commands_replace_the_suites(cases, tmp_path):
    (tmp_path / "set.yaml").write_text("- {id: a, message: Hi}\n- {id: b, message: Hi}")
    found = cases(
        AGENT + "evalset: set.yaml\nqueries: [42]\nsetup: [sleep, 1]\nverify: true\nthreads:\n- {id: a, verify: null}"
    )
    assert [(case.hooks.setup, case.hooks.verify) for case in found] == [
        (["sleep", "1"], None),
        *[(["sleep", "1"], "true")] * 2,
    ]
    assert found[2].thread.turns[0].message == "42"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("- a", "A suite file is a mapping"),
        ("queries: [Hi]", "agent: This field is required"),
        (AGENT, "nothing to send"),
        (ASKS + "trails: 3", "suite.yaml:3: trails: There is no such field. Did you mean 'trials'?"),
        (ASKS + "min_pass_rate: 90", "suite.yaml:3: min_pass_rate: Give a number from 0 to 1"),
        (ASKS + "min_pass_rate: {regresion: 1}", "min_pass_rate.regresion: No thread has this tag"),
        (ASKS + "threads: [{id: gone, verify: [ls]}]", "threads[0].id: The evalset has no thread 'gone'"),
        (ASKS + "threads:\n- Hello\n- {message: Yo, anwser: x}", "suite.yaml:5: threads[1].anwser"),
        (ASKS + "verify: 'grep {session_id} log'", '"$TRACEGRADE_SESSION_ID"'),
        (AGENT + "evalset: missing.yaml", "missing.yaml: No such file"),
        ("queries: [Hi]\nagent: {url: localhost:8000}", "agent.url: Give an http or https URL"),
        ("queries: [Hi]\nagent: {url: 'http://a', command: [b]}", "Give either"),
        ("queries: [Hi]\nagent: {url: 'http://a', request: {q: '{mesage}'}}", "{mesage} cannot be filled in"),
        ("queries: [Hi]\nagent: {url: 'http://a', request: {q: hello}}", "would not hold the question"),
        ("queries: [Hi]\nagent: {url: 'http://a', headers: {A: '{message}'}}", "{message} cannot be filled in"),
        ("queries: [Hi]\nagent: {url: 'http://a', headers: {A: '${UNSET_VARIABLE}'}}", "UNSET_VARIABLE is not set"),
        ("queries: [Hi]\nagent: {command: [sh, -c, 'echo {message}']}", "an argument of its own"),
    ],
)
def test_a_bad_suite_is_refused_with_the_cause(cases, text, said):
    with pytest.raises(YamlError) as refusal:
        cases(text)
    assert said in str(refusal.value)


@given(st.lists(st.sampled_from(["{session_id}", "{message}", "{messages}", "{", "}", '"', "\\1", "a"])).map("".join))
def test_a_message_reaches_the_agent_as_it_is(message):
    values = {"message": message, "session_id": "s", "messages": [message]}
    filled = fill({"a": "{message}", "b": ["{session_id}: {message} {query}"], "c": "{messages}", "d": 1}, values)
    assert filled == {"a": message, "b": [f"s: {message} {{query}}"], "c": [message], "d": 1}


@pytest.mark.parametrize(
    ("traces", "shares"),
    [
        ([(None, 999), (None, 1000)], [[999], [1000]]),  # a wrong clock
        ([("second", 999)], [[], [999]]),
        ([("first", 1), ("first", 2)], [[1, 2], []]),
        ([(None, 1), (None, 2), (None, 11)], [[1, 2], [11]]),
        ([(None, 999)], [[], []]),
    ],
)
def test_a_sessions_traces_go_to_the_turns_that_caused_them(traces, shares):
    turns = [
        SentTurn(case=Turn(message=said), sent_at=at, replied_at=at + 5) for said, at in (("first", 0), ("second", 10))
    ]
    found = [SimpleNamespace(input=question, start_time=start) for question, start in traces]
    assert [[row.start_time for row in share] for share in assign_to_turns(found, turns)] == shares
