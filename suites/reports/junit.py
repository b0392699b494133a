"""The report as JUnit XML, with a test case for each trial."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tracegrade.evaluators.rules.wording import brief
from tracegrade.suites.reports.failures import shortfalls
from tracegrade.suites.reports.report import Report
from tracegrade.suites.reports.terminal import Layout
from tracegrade.suites.reports.wording import gate_name, gate_rates, log_line, visible
from tracegrade.suites.results import TrialResult

_ELEMENTS = {"failed": "failure", "error": "error", "unchecked": "skipped"}
_LAYOUT = Layout(100)


def junit_xml(report: Report) -> bytes:
    counts = report.counts
    totals = {
        "name": report.suite,
        "tests": str(counts.total),
        "failures": str(counts.failed),
        "errors": str(counts.errors),
        "skipped": str(counts.unchecked),
        "time": f"{sum(trial.seconds for trial in report.trials):.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, timestamp=f"{report.started_at:%Y-%m-%dT%H:%M:%S}")
    properties = SubElement(suite, "properties")
    for name, value in _properties(report).items():
        SubElement(properties, "property", name=log_line(name), value=log_line(value))
    is_repeated = counts.total > report.cases
    for trial in report.trials:
        name = f"{trial.thread} [trial {trial.trial}]" if is_repeated else trial.thread
        case = SubElement(suite, "testcase", classname=report.suite, name=log_line(name), time=f"{trial.seconds:.3f}")
        if trial.status != "passed":
            _add_outcome(case, trial)
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _properties(report: Report) -> dict[str, str]:
    found = {"run": str(report.id), "verdict": report.verdict} | (
        {"commit": report.commit.sha} if report.commit else {}
    )
    for gate in report.gates:
        found[f"gate: {gate_name(gate, report)}"] = f"{gate.verdict}: {gate_rates(gate)}"
    return found


def _add_outcome(case: Element, trial: TrialResult) -> None:
    reason, explanation = trial.reason or trial.status, trial.explanation or ""
    outcome = SubElement(case, _ELEMENTS[trial.status], message=log_line(brief(explanation) or reason))
    if trial.status != "unchecked":
        outcome.set("type", visible(reason))
    lines = explanation.splitlines()
    if trial.status == "failed":
        lines = [line.text for shortfall in shortfalls(trial) for line in _LAYOUT.shortfall(shortfall)]
    lines += [f"Trace: {trace_id}" for turn in trial.turns for trace_id in turn.trace_ids]
    outcome.text = "\n".join(map(log_line, lines))  # CI actions copy it into their logs
