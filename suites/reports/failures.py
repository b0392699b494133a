"""What to show of a trial that failed: expected beside actual, and what each evaluator said."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tracegrade.monitors.result import Finding
from tracegrade.store.bulk import grouped
from tracegrade.suites.reports.report import Report
from tracegrade.suites.reports.wording import call_lines
from tracegrade.suites.results import Judged, TrialResult, TurnResult

_COMPARE_CALLS = {"tool_trajectory", "tool_coverage", "sequence_adherence"}
_COMPARE_ANSWERS = {"exact_match", "contains_match", "semantic_similarity"}


@dataclass(frozen=True)
class Comparison:
    subject: str  # "calls" or "answer"
    expected: tuple[str, ...]
    actual: tuple[str, ...]


@dataclass(frozen=True)
class Objection:
    evaluator: str
    explanation: str = field(compare=False)
    gist: str  # what must be equal for two to be the same: a judge words one objection anew each time


@dataclass(frozen=True)
class Shortfall:
    """Of one turn, or with no `turn` and no `message`, of the conversation."""

    turn: int | None
    message: str | None
    comparisons: tuple[Comparison, ...]
    answer: str | None  # where a judge faulted it, and there was none to compare it with
    objections: tuple[Objection, ...]


@dataclass(frozen=True)
class Failure:
    """The trials of one case that failed in the same way."""

    trials: list[TrialResult]
    trials_run: int
    is_new: bool
    shortfalls: tuple[Shortfall, ...]

    @property
    def thread(self) -> str:
        return self.trials[0].thread

    @property
    def remark(self) -> str:
        parts = [f"{len(self.trials)} of {self.trials_run} trials"] if self.trials_run > 1 else []
        return ", ".join(parts + (["newly failing"] if self.is_new else []))


def failures(report: Report) -> list[Failure]:
    """Those that are new come first."""
    new, found = set(report.newly_failing), []
    for thread, trials in grouped(report.trials, lambda trial: trial.thread).items():
        alike = grouped((trial for trial in trials if trial.status == "failed"), shortfalls)
        found += [Failure(own, len(trials), thread in new, shown) for shown, own in alike.items()]
    return sorted(found, key=lambda failure: not failure.is_new)


def shortfalls(trial: TrialResult) -> tuple[Shortfall, ...]:
    found = [_of_turn(turn) for turn in trial.turns if turn.status == "failed"]
    if not found or _failing(trial):
        found.append(Shortfall(None, None, (), None, _objections(trial)))
    return tuple(found)


def _of_turn(turn: TurnResult) -> Shortfall:
    objections = _objections(turn)
    comparisons = tuple(_comparisons(turn, {each.evaluator for each in objections}))
    is_judged = any(finding.prompt is not None for finding in _failing(turn))
    answer = turn.answer if is_judged and all(each.subject != "answer" for each in comparisons) else None
    return Shortfall(turn.number, turn.message, comparisons, answer, objections)


def _comparisons(turn: TurnResult, failing: set[str]) -> Iterator[Comparison]:
    # An evaluator under a name of the user's own may have compared either, so show whichever differs.
    others = failing - _COMPARE_CALLS - _COMPARE_ANSWERS
    if failing & _COMPARE_CALLS or (others and turn.expected_calls not in (None, turn.calls)):
        expected = ("(set by the evaluator)",) if turn.expected_calls is None else call_lines(turn.expected_calls)
        yield Comparison("calls", expected, call_lines(turn.calls))
    if failing & _COMPARE_ANSWERS or (others and turn.expected_answer not in (None, turn.answer)):
        yield Comparison("answer", (turn.expected_answer or "(set by the evaluator)",), (turn.answer or "(no answer)",))


def _failing(part: Judged) -> list[Finding]:
    return [finding for finding in part.findings if finding.passed is False]


def _objections(part: Judged) -> tuple[Objection, ...]:
    found = [
        Objection(each.evaluator, _located(each), _located(each) if each.prompt is None else "")
        for each in _failing(part)
    ]
    fallback = Objection(part.reason or "failed", part.explanation or "", part.explanation or "")
    return tuple(dict.fromkeys(found or [fallback]))


def _located(finding: Finding) -> str:
    is_part = finding.level in ("agent", "llm") and finding.target
    return f"({finding.target}) {finding.explanation}" if is_part else finding.explanation
