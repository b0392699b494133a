from itertools import combinations, product
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.suite_runs import a_finding, a_report, a_trial, a_turn, trials_of
from tracegrade.suites.verdict import Counts, reliability


@pytest.mark.parametrize(
    ("marks", "minimum", "verdict", "exit_code", "pass_rate"),
    [
        ("PPPPPPPPPF", 0.9, "passed", 0, 0.9),
        ("PPPPPPPPFF", 0.9, "failed", 1, 0.8),
        ("P" * 7 + "F" * 93, 0.07, "passed", 0, 0.07),
        ("PPPPPPPPPE", 0.9, "passed", 0, 1.0),
        ("PPPPPPPPEE", 0.9, "open", 3, 1.0),
        ("PPPPPPPPFE", 0.9, "open", 3, 8 / 9),
        ("FEEE", 1.0, "failed", 1, 0.0),
        ("PUUU", 1.0, "passed", 0, 1.0),
        ("EE", 0.0, "open", 3, None),
        ("UU", 0.0, "open", 3, None),
    ],
)
def test_a_gate_is_decided_only_if_the_errors_could_not_change_it(marks, minimum, verdict, exit_code, pass_rate):
    report = a_report(trials_of(case=marks), default=minimum)
    assert (report.verdict, report.exit_code, report.counts.pass_rate) == (verdict, exit_code, pass_rate)


@given(st.text("PFEU", min_size=1, max_size=6), st.integers(0, 100))
def test_a_verdict_holds_however_the_errors_would_have_turned_out(marks, hundredths):
    passed, failed = marks.count("P"), marks.count("F")
    endings = [sum(ending) for ending in product((0, 1), repeat=marks.count("E"))]
    meets = {100 * (passed + extra) >= hundredths * len(marks.replace("U", "")) for extra in endings}
    expected = "open" if len(meets) > 1 or not passed + failed else "passed" if meets == {True} else "failed"
    assert a_report(trials_of(case=marks), default=hundredths / 100).verdict == expected


def test_a_thread_counts_in_each_of_its_gated_tags_and_else_in_the_default():
    trials = [
        a_trial("both", "failed", tags=["core", "hard", "hard"]),
        a_trial("hard", tags=["hard"]),
        a_trial("plain", tags=["ungated"]),
    ]
    report = a_report(trials, tags={"core": 1, "hard": 0.5, "unused": 1})
    assert [(gate.tag, gate.verdict, gate.counts.total) for gate in report.gates] == [
        ("core", "failed", 1),
        ("hard", "passed", 2),
        (None, "passed", 1),
    ]
    assert report.exit_code == 1


@pytest.mark.parametrize(("other", "exit_code"), [("passed", 3), ("failed", 1)])
def test_a_gate_with_nothing_evaluated_blocks_a_pass_but_hides_no_failure(other, exit_code):
    trials = [a_trial("a", "unchecked", tags=["core"]), a_trial("b", other)]
    assert a_report(trials, tags={"core": 0}).exit_code == exit_code


@given(st.lists(st.lists(st.booleans(), max_size=7), max_size=5))
def test_the_estimators_equal_the_share_of_all_ways_to_pick_k_trials(cases):
    estimates = reliability(Counts(passed=sum(c), failed=len(c) - sum(c), errors=2, unchecked=1) for c in cases)
    assert [each.k for each in estimates] == list(range(1, max(map(len, cases), default=0) + 1))
    for each in estimates:
        picks = [list(combinations(case, each.k)) for case in cases if len(case) >= each.k]
        assert each.cases == len(picks)
        assert each.pass_at_k == pytest.approx(fmean(fmean(map(any, own)) for own in picks))
        assert each.pass_hat_k == pytest.approx(fmean(fmean(map(all, own)) for own in picks))


def test_an_outage_does_not_make_a_case_flaky():
    report = a_report(trials_of(steady="PPP", flaky="PFE", outage="PEE", broken="FFE"))
    assert [case.thread for case in report.flaky] == ["flaky"]
    assert [(cause.reason, cause.trials, cause.threads) for cause in report.errors] == [
        ("agent_unreachable", 4, ["flaky", "outage", "broken"])
    ]


def test_the_cost_is_of_judges_on_turns_and_on_conversations():
    paid = a_finding(cached=False, input_tokens=100, output_tokens=10, cost_usd=0.25)
    unpriced = a_finding(cached=False, input_tokens=50, output_tokens=5)
    cached = a_finding(cached=True, input_tokens=0, output_tokens=0, cost_usd=0)
    trial = a_trial(turns=[a_turn(findings=[paid, cached, a_finding()])], findings=[unpriced])
    assert dict(a_report([trial]).judges) == {
        "judgements": 3,
        "cached": 1,
        "unpriced": 1,
        "input_tokens": 150,
        "output_tokens": 15,
        "cost_usd": 0.25,
    }
    assert a_report([a_trial()]).judges is None
