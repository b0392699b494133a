import html

from tests.suites.test_history import call, start
from tests.support.suite_runs import a_finding, a_trial, a_turn, trials_of
from tracegrade.suites import runs

HOSTILE = "<script>alert(1)</script>"


def finished(rig, trials, **plan):
    return call(rig, runs.finish_run, start(rig, trials, **plan), rig.now).id


def test_the_history_shows_the_target_the_commits_and_what_changed(rig):
    assert "No suite has been run" in rig.http.get("/suites").text
    finished(rig, trials_of(a="P", b="F"))
    finished(rig, trials_of(a="E"))
    finished(rig, trials_of(c="P"), is_partial=True)
    last = finished(
        rig, trials_of(a="F", b="P"), commit={"sha": "abcdef0123", "branch": "main"}, gates={"default": 0.9}
    )
    unfinished = start(rig, trials_of(a="P"), recorded=0)

    text = rig.http.get("/suites/tutor").text
    assert text.count("<circle") == 2
    assert "Target: 90%" in text
    assert "abcdef0 on main" in text
    assert f'Newly failing:</span> <a class="unbroken" href="/suite-runs/{last}?case=a">' in text
    assert f'Newly passing:</span> <a class="unbroken" href="/suite-runs/{last}?case=b">' in text
    assert "unfinished" in rig.http.get("/suites").text
    assert "not_run" in rig.http.get(f"/suite-runs/{unfinished}").text


def test_a_report_shows_expected_beside_actual_and_links_to_the_trace(sqlite_rig):
    rig = sqlite_rig
    findings = [a_finding(), a_finding("quality", HOSTILE, prompt=HOSTILE, reply="FAIL")]
    turn = a_turn(message=HOSTILE, trace_ids=["ab" * 16], findings=findings)
    run = finished(rig, [a_trial(HOSTILE, "failed", turns=[turn]), *trials_of(fine="P", down="E", idle="U")])
    for query in ({}, {"case": HOSTILE}):
        text = rig.http.get(f"/suite-runs/{run}", params=query).text
        assert all(part in text for part in ("sumTool(a=2, b=3)", "(no calls)", f"/traces/{'ab' * 16}"))
        assert html.escape(HOSTILE) in text
        assert HOSTILE not in text
    first = rig.http.get(f"/suite-runs/{run}?show=cases&limit=2").text
    assert (first.count('class="row-link'), "Next page" in first) == (2, True)
    assert rig.http.get(f"/suite-runs/{run}?case=other").status_code == 404
