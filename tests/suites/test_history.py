import json
import sys
from xml.etree import ElementTree

import pytest
from sqlalchemy import event, func, select

from tests.support.suite_runs import a_trial, a_turn, trials_of
from tracegrade.api.cli.connection import Api
from tracegrade.api.cli.history import print_history
from tracegrade.store.errors import Conflict, Invalid, NotFound
from tracegrade.store.paging import PageRequest
from tracegrade.suites import history, runs
from tracegrade.suites.plan import RunPlan
from tracegrade.suites.tables import suite_trials

pytestmark = pytest.mark.filterwarnings("ignore:.*timeout.*TestClient")


def call(rig, function, *arguments):
    with rig.database.write() as connection:
        return function(connection, *arguments)


def start(rig, trials, suite="tutor", recorded=None, **plan):
    planned = [
        each.model_dump(include={"thread", "trial", "tags", "session_id"}) | {"trace_ids": []} for each in trials
    ]
    run_id = call(rig, runs.start_run, RunPlan(suite=suite, evaluators=[], trials=planned, **plan), rig.now)
    for trial in trials[:recorded]:
        call(rig, runs.record_trial, run_id, trial)
    return run_id


def run(rig, suite="tutor", **cases):
    return call(rig, runs.finish_run, start(rig, trials_of(**cases), suite), rig.now)


def changes(rig):
    return [(each["newly_failing"], each["newly_passing"]) for each in rig.get("/suites/tutor/runs")["items"]][::-1]


def test_a_case_is_compared_with_the_last_run_that_evaluated_it(rig):
    run(rig, a="P", b="F", c="P")
    run(rig, a="E", b="PE", c="U")
    run(rig, "other", a="F", b="P")
    run(rig, c="FE", new="F")
    start(rig, trials_of(a="F", b="P"))
    last = run(rig, a="PF", b="P", c="F", new="F")
    assert changes(rig) == [([], []), ([], []), (["c"], []), ([], []), (["a"], ["b"])]
    assert (last.newly_failing, last.newly_passing) == (["a"], ["b"])


def test_runs_that_overlap_are_compared_in_the_order_they_started(rig):
    run(rig, a="P")
    slow = start(rig, trials_of(a="F"))
    run(rig, a="F")
    call(rig, runs.finish_run, slow, rig.now)
    assert changes(rig) == [([], []), (["a"], []), ([], [])]


def test_a_deleted_run_is_gone_from_comparisons_too(rig):
    _, mistake, _ = run(rig, a="P", b="P"), run(rig, a="F", b="F"), run(rig, a="P", b="F")
    assert rig.api.delete(f"/suite-runs/{mistake.id}").status_code == 204
    assert changes(rig) == [([], []), (["b"], [])]
    assert rig.api.get(f"/suite-runs/{mistake.id}").status_code == 404
    with rig.database.read() as connection:
        assert connection.scalar(select(func.count()).select_from(suite_trials)) == 4


def test_a_case_is_read_without_those_whose_names_begin_like_its_own(rig):
    names = ["a", "ab", 'a"', 'a","trial', "a\\", "é\0\n😀"]
    run_id = start(rig, trials_of(**dict.fromkeys(names, "PF")), recorded=-1)
    report = call(rig, runs.get_report, run_id)
    for name in names:
        found, trials = call(rig, runs.get_case, run_id, name)
        assert (found.id, len(trials)) == (run_id, 2)
        assert trials == [trial for trial in report.trials if trial.thread == name]
    with pytest.raises(NotFound, match="has no case"):
        call(rig, runs.get_case, run_id, "")


def test_results_that_come_while_a_run_is_being_finished_count(rig):
    run_id = start(rig, trials_of(kept="P", replaced="P", late="P"), recorded=2)
    decoded = call(rig, runs.decode_results, run_id)
    for trial in trials_of(replaced="F", late="P"):
        call(rig, runs.record_trial, run_id, trial)
    report = call(rig, runs.finish_run, run_id, rig.now, decoded)
    assert [trial.status for trial in report.trials] == ["passed", "failed", "passed"]


def test_an_interrupted_run_shows_as_unfinished_and_its_missing_trials_are_errors(rig):
    run_id = start(rig, trials_of(a="P", b="P"), recorded=1)
    assert rig.get("/suites")["items"][0]["latest_run"]["verdict"] == "unfinished"
    assert rig.get(f"/suite-runs/{run_id}")["verdict"] == "unfinished"
    report = call(rig, runs.finish_run, run_id, rig.now)
    assert (report.exit_code, [(cause.reason, cause.threads) for cause in report.errors]) == (3, [("not_run", ["b"])])


def test_recording_and_finishing_can_be_repeated(rig):
    trials = trials_of(a="F")
    run_id = start(rig, trials)
    call(rig, runs.record_trial, run_id, trials[0])
    with pytest.raises(NotFound):
        call(rig, runs.record_trial, run_id, a_trial("unplanned"))
    report = call(rig, runs.finish_run, run_id, rig.now)
    assert report.trials == trials
    assert call(rig, runs.finish_run, run_id, rig.now + 10**9) == report
    assert runs.Report(**rig.get(f"/suite-runs/{run_id}")) == report
    with pytest.raises(Conflict):
        call(rig, runs.record_trial, run_id, a_trial("a"))


def test_two_trials_cannot_share_a_session(sqlite_rig):
    with pytest.raises(Invalid, match="session id"):
        start(sqlite_rig, [a_trial(), a_trial()])


def test_any_text_is_stored_and_served_in_each_format(rig):
    run(rig, **{"a\0b": "P"})
    trial = a_trial("a\0b", "failed", tags=["t\0"], turns=[a_turn(message="x\0y", answer="half \ud83d")])
    run_id = start(rig, [trial], commit={"sha": "abc", "branch": "b\0"}, gates={"tags": {"t\0": 1}})
    call(rig, runs.finish_run, run_id, rig.now)
    report = rig.get(f"/suite-runs/{run_id}")
    turn = report["trials"][0]["turns"][0]
    assert (report["newly_failing"], turn["message"], turn["answer"]) == (["a\0b"], "x\0y", "half ?")
    assert ElementTree.fromstring(rig.api.get(f"/suite-runs/{run_id}?format=junit").content).get("failures") == "1"
    page = rig.api.get(f"/suite-runs/{run_id}?format=html")
    assert page.headers["content-security-policy"].startswith("default-src 'none'")
    assert r"x\x00y" in page.text
    assert rig.api.get("/suites/a%00b/runs").status_code == 404


def test_lists_are_paged_and_read_no_trials(rig):
    ids = [run(rig, suite, a="P").id for suite in ("tutor", "booking", "tutor")]
    statements = []
    with rig.database.read() as connection:
        event.listen(connection, "before_cursor_execute", lambda *args: statements.append(args[2]))
        first = history.list_suites(connection, PageRequest(limit=1))
        second = history.list_suites(connection, PageRequest(cursor=first.next_cursor))
        listed = history.list_runs(connection, "tutor", PageRequest())
    assert [(each.name, each.latest_run.id) for each in first.items + second.items] == [
        ("booking", ids[1]),
        ("tutor", ids[2]),
    ]
    assert [each.id for each in listed.items] == [ids[2], ids[0]]
    assert statements and not any("suite_trials" in statement for statement in statements)


@pytest.mark.parametrize("route", ["/suite-runs/1?format=pdf", "/suite-runs/1?fromat=html", f"/suite-runs/{2**63}"])
def test_a_wrong_request_is_refused(sqlite_rig, route):
    assert sqlite_rig.api.get(route).status_code == 422


def test_the_command_shows_the_trend_and_the_cases_that_changed(sqlite_rig, capsys, monkeypatch):
    def shown(suite, as_json=False):
        print_history(Api(sqlite_rig.http), suite, 20, as_json)
        return capsys.readouterr().out

    run(sqlite_rig, a="P", b="P")
    run(sqlite_rig, a="E", b="E")
    run(sqlite_rig, a="F", b="P")
    start(sqlite_rig, trials_of(a="P"))
    assert [each["verdict"] for each in json.loads(shown("tutor", True))] == ["unfinished", "failed", "open", "passed"]
    assert shown("tutor").splitlines()[2].split("\t")[2:] == ["failed", "50%", "1", "1", "0", "0", "", "a", ""]
    assert shown(None).splitlines()[1].startswith("tutor\t4\t")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert shown("tutor").splitlines()[-2:] == ["Pass rate, oldest first: 100% █▄ 50%", "Run 3, newly failing: a"]
