import io
import re
from contextlib import redirect_stdout
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.suite_runs import SUM, a_finding, a_report, a_trial, a_turn, trials_of
from tracegrade.suites.reports import html_page, junit_xml, print_report
from tracegrade.suites.reports.wording import clipped, percent

PIECES = ["::error::x", "##[group]", "##vso[task]", "\x1b[2J", "\x9b", "[red]", "\n", "\r", "\0", "\ufffe", "\u2028"]
PIECES += [" ", "\xa0", "w" * 70, "<script>", '"><img src=x>', "]]>", "&", "{{ 1 }}", "é😀"]
awkward_text = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=8).map("".join)


@pytest.fixture(autouse=True, scope="module")
def a_ci_log():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLUMNS", "80")
        patch.setenv("TTY_COMPATIBLE", "0")
        yield


def printed(report):
    with redirect_stdout(io.StringIO()) as out:
        print_report(report)
    return out.getvalue()


def failing(**turn):
    return a_report([a_trial(status="failed", turns=[a_turn(**turn)])])


def full_of(text):
    name = f"{text[:200]}x"
    calls = [{"name": name, "arguments": {text: text}}]
    findings = [a_finding(name, text, prompt=text, reply=text)]
    turn = a_turn(message=text, answer=text, expected_answer=f"{text}.", calls=calls, findings=findings)
    shared = {"reason": text, "explanation": text, "description": text, "tags": [name], "turns": [turn]}
    trials = [a_trial(name, status, **shared) for status in ("failed", "error", "unchecked", "passed")]
    return a_report(trials, [name], {"sha": name, "branch": name}, tags={name: 1})


def test_a_failure_over_several_trials_is_shown_once_and_errors_apart():
    assert printed(a_report(trials_of(adds="FFP", greets="PEE"), ["adds"], default=0.9)).splitlines() == [
        "Suite tutor: run 7, 2 cases, 6 trials",
        "",
        "FAILED adds (2 of 3 trials, newly failing)",
        "  Turn 1: What is 2 + 3?",
        "    Expected calls    | Actual calls",
        "    sumTool(a=2, b=3) | (no calls)",
        "    - tool_trajectory: sumTool was not called.",
        "",
        "NOT EVALUATED agent_unreachable (2 trials)",
        "  - Nothing listens at the agent's address.",
        "  Cases: greets",
        "",
        "Newly failing: adds",
        "Flaky: adds (1/3)",
        "pass@1 66.7%   pass^1 66.7%   over 2 cases",
        "pass@2 66.7%   pass^2    0%   over 1 case",
        "pass@3  100%   pass^3    0%   over 1 case",
        "Gate failed  all cases: 50%, needs 90% (2 passed, 2 failed, 2 not evaluated)",
        "",
        "FAILED: pass rate 50% (2 passed, 2 failed, 2 not evaluated).",
    ]


def test_answers_are_compared_where_an_evaluator_compared_them():
    text = printed(failing(findings=[a_finding("exact_match", "They differ.")]))
    assert re.search(r"5 +\| It is 5\.", text)
    assert "sumTool" not in text


def test_a_renamed_evaluator_is_shown_with_what_differs():
    text = printed(failing(answer="5", findings=[a_finding("adds-first")]))
    assert "sumTool(a=2, b=3) | (no calls)" in text
    assert "Expected answer" not in text


def test_unknown_calls_are_not_shown_as_none_and_parallel_ones_are_marked():
    text = printed(failing(calls=None, expected_calls=[[SUM, {"name": "log"}]]))
    assert "| (not known)\n    & log(...)" in text


def test_a_judge_that_rewords_its_objection_is_one_failure_and_other_calls_are_another():
    turns = [a_turn(findings=[a_finding("tone", words, prompt="Polite?")]) for words in ("Curt.", "Rude.")]
    turns.append(a_turn(calls=[{"name": "guess"}]))
    text = printed(a_report([a_trial("adds", "failed", n, turns=[turn]) for n, turn in enumerate(turns, 1)]))
    assert re.findall(r"FAILED adds \((.*)\)", text) == ["2 of 3 trials", "1 of 3 trials"]


def test_a_failed_verify_command_and_unreviewed_cases_are_reported():
    turns = [a_turn(status="passed", findings=[])]
    trial = a_trial(status="failed", reason="verify", explanation="No booking.", turns=turns, reviewed=False)
    assert "- verify: No booking." in printed(a_report([trial]))
    assert "1 unreviewed case" in printed(a_report([trial]))


def test_a_long_tool_name_is_never_cut():
    name = "mcp__billing-service__" + "look_up_" * 25
    assert name in printed(failing(expected_calls=[{"name": name, "arguments": {"query": "word " * 5000}}]))


def test_200_failures_stay_short_with_the_new_one_first():
    report = a_report(trials_of(**{f"case-{number}": "FFF" for number in range(200)}), ["case-150"])
    lines = printed(report).splitlines()
    assert len(lines) < 80
    assert max(map(len, lines)) <= 80
    assert lines[2].startswith("FAILED case-150")
    assert any(line.startswith("190 more failures") for line in lines)


def test_a_case_that_fails_in_many_ways_leaves_room_for_the_others():
    varied = [a_trial("varied", "failed", n, turns=[a_turn(calls=[{"name": f"tool{n}"}])]) for n in range(1, 21)]
    assert "FAILED last" in printed(a_report([*varied, a_trial("last", "failed")]))


def test_rounding_never_shows_all_or_none():
    assert [percent(rate) for rate in (0, 0.00001, 0.9, 0.99999, 1)] == ["0%", "0.1%", "90%", "99.9%", "100%"]


@settings(max_examples=60)
@given(awkward_text)
def test_no_text_acts_on_a_terminal_or_a_ci_log(text):
    log = printed(full_of(text))
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]|##\w*\[", log)
    assert not any(line.lstrip().startswith("::") for line in log.splitlines())


def test_markup_is_printed_as_it_is():
    assert "[red]:smile:[/oops]" in printed(failing(message="[red]:smile:[/oops]"))


@settings(max_examples=60)
@given(awkward_text)
def test_junit_is_well_formed_whatever_the_text(text):
    assert len(ElementTree.fromstring(junit_xml(full_of(text))).findall("testsuite/testcase")) == 4


def test_junit_keeps_outcomes_apart_and_its_counts_add_up():
    root = ElementTree.fromstring(junit_xml(a_report(trials_of(adds="PFF", greets="EEE", idles="U"))))
    found = [len(root.findall(f".//{tag}")) for tag in ("testcase", "failure", "error", "skipped")]
    assert found == [7, 2, 3, 1]
    for element in (root, root.find("testsuite")):
        assert [int(element.get(name)) for name in ("tests", "failures", "errors", "skipped")] == found
    assert "sumTool(a=2, b=3) | (no calls)" in root.find(".//testcase[@name='adds [trial 2]']/failure").text


def structure(page):
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, *(name for name, _ in attributes)))
    parser.feed(page)
    return set(tags)


@settings(max_examples=40)
@given(awkward_text)
def test_no_text_adds_an_element_or_attribute_to_the_page(text):
    assert structure(html_page(full_of(text))) <= structure(html_page(full_of("plain")))


def test_the_page_fetches_nothing_and_puts_failures_first():
    judge = a_finding("tone", "Curt.", prompt="Is it polite?", reply="FAIL")
    page = html_page(a_report([*trials_of(greets="PE"), a_trial(status="failed", turns=[a_turn(findings=[judge])])]))
    assert not re.search(r"<script|<link|src=|href=|url\(|@import", page)
    assert page.index("Curt.") < page.index("Nothing listens") < page.index("All cases")
    assert re.search(
        r"<details><summary>Prompt and reply of tone</summary>((?!</details>).)*Is it polite\?", page, re.S
    )


def test_a_long_text_keeps_its_end_where_a_traceback_names_the_cause():
    shown = clipped("Traceback" + " frame" * 500 + " KeyError: 'city'", 400)
    assert (shown.startswith("Traceback"), shown.endswith("KeyError: 'city'"), len(shown) < 450) == (True, True, True)
