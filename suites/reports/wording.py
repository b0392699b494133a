"""The phrases that the reports share, and untrusted text made harmless."""

import json
import re
from collections.abc import Sequence

from tracegrade.evaluators.rules.wording import counted
from tracegrade.suites.evalsets.model import Call
from tracegrade.suites.plan import Commit
from tracegrade.suites.reports.report import JudgeCost, Report
from tracegrade.suites.verdict import Counts, Gate

# Control characters but for tab and newline, those that reorder text, and the rest of what XML 1.0 cannot hold.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# GitHub Actions obeys `::name::` at the start of a line and `##[name]` anywhere; Azure Pipelines, `##vso[name]`.
_CI_COMMAND = re.compile(r"^\s*(?=::)|##\w*(?=\[)")


def visible(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def log_line(text: str) -> str:
    """One line that neither a terminal nor a CI system acts on."""
    return _CI_COMMAND.sub(r"\g<0>\\", visible(text).replace("\n", r"\n").replace("\t", r"\t"))


def clipped(text: str, longest: int) -> str:
    """Its end is kept too, since that is where a traceback names the cause."""
    if len(text) <= longest:
        return text
    end = longest // 3
    return f"{text[: longest - end]}... ({len(text) - longest:,} more characters) ...{text[-end:]}"


def call_lines(steps: Sequence[Call | list[Call]] | None) -> tuple[str, ...]:
    """A line for each call. `&` marks one that was made in parallel with the one before."""
    if steps is None:
        return ("(not known)",)
    groups = (step if isinstance(step, list) else [step] for step in steps)
    lines = tuple(("& " if index else "") + _call(call) for group in groups for index, call in enumerate(group))
    return lines or ("(no calls)",)


def percent(rate: float | None) -> str:
    """Rounding never makes a rate look like all or none."""
    if rate is None:
        return "-"
    return f"{100 * (min(max(rate, 0.001), 0.999) if 0 < rate < 1 else rate):.1f}".removesuffix(".0") + "%"


def tally(counts: Counts) -> str:
    rest = ((counts.failed, "failed"), (counts.errors, "not evaluated"), (counts.unchecked, "unchecked"))
    return ", ".join([f"{counts.passed:,} passed", *(f"{number:,} {what}" for number, what in rest if number)])


def gate_name(gate: Gate, report: Report) -> str:
    if gate.tag is not None:
        return f"tag {gate.tag}"
    return "other cases" if len(report.gates) > 1 else "all cases"


def gate_rates(gate: Gate) -> str:
    rate = percent(gate.counts.pass_rate) if gate.counts.evaluated else "no pass rate"
    return f"{rate}, needs {percent(gate.min_pass_rate)}"


def commit_name(commit: Commit) -> str:
    return commit.sha[:7] + ("+" if commit.dirty else "") + (f" on {commit.branch}" if commit.branch else "")


def scope(report: Report) -> str:
    parts = [f"run {report.id}", counted(report.cases, "case"), counted(report.counts.total, "trial")]
    return ", ".join(parts + ([f"commit {commit_name(report.commit)}"] if report.commit else []))


def headline(report: Report) -> tuple[str, str]:
    """The verdict in a word or two, and its grounds."""
    counts = report.counts
    if report.verdict == "unfinished":
        return "Unfinished", f"{tally(counts)} so far."
    if report.verdict != "open":
        return report.verdict.capitalize(), f"pass rate {percent(counts.pass_rate)} ({tally(counts)})."
    if not counts.evaluated:
        return "No verdict", f"nothing was {'evaluated' if counts.errors else 'checked'} ({tally(counts)})."
    return "No verdict", f"too little was evaluated ({tally(counts)})."


def notes(report: Report) -> list[str]:
    found = [_cost(report.judges)] if report.judges else []
    if report.unreviewed:
        found.append(
            f"{counted(report.unreviewed, 'unreviewed case')}: what was captured may hold the agent's mistakes."
        )
    if report.is_partial:
        found.append("Only some of the suite's cases were run.")
    return found


def _cost(judges: JudgeCost) -> str:
    parts = [counted(judges.judgements, "judgement"), counted(judges.input_tokens + judges.output_tokens, "token")]
    if judges.unpriced < judges.judgements:
        parts.append(f"${judges.cost_usd:,.4f}" if not 0 < judges.cost_usd < 0.0001 else "under $0.0001")
    parts += [
        f"{number:,} {what}" for number, what in ((judges.cached, "cached"), (judges.unpriced, "unpriced")) if number
    ]
    return f"Judges: {', '.join(parts)}."


def _call(call: Call) -> str:
    if call.arguments is None:
        return f"{call.name}(...)"
    if isinstance(call.arguments, dict):
        return f"{call.name}({', '.join(f'{key}={_value(value)}' for key, value in call.arguments.items())})"
    return f"{call.name}({_value(call.arguments)})"


def _value(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
