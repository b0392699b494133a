"""From trials to a verdict. A trial that could not be evaluated is neither a pass nor a regression."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import comb
from statistics import fmean
from typing import Literal

from pydantic import BaseModel, Field, computed_field

from tracegrade.store.bulk import grouped
from tracegrade.suites.plan import Gates
from tracegrade.suites.results import TrialResult

Verdict = Literal["passed", "failed", "open"]


class Counts(BaseModel):
    """Of trials."""

    passed: int
    failed: int
    errors: int = Field(description="Those that could not be evaluated.")
    unchecked: int = Field(description="Those on which every evaluator skipped.")

    @property
    def evaluated(self) -> int:
        return self.passed + self.failed

    @property
    def total(self) -> int:
        return self.evaluated + self.errors + self.unchecked

    @computed_field(description="Over the evaluated trials. Null with none.")  # type: ignore[prop-decorator]
    @property
    def pass_rate(self) -> float | None:
        return self.passed / self.evaluated if self.evaluated else None


class Gate(BaseModel):
    tag: str | None = Field(description="Null for the threads that have no gated tag.")
    min_pass_rate: float
    verdict: Verdict
    counts: Counts


class Reliability(BaseModel):
    k: int
    pass_at_k: float = Field(description="The chance that at least one of k trials passes.")
    pass_hat_k: float = Field(description="pass^k: the chance that all k pass.")
    cases: int = Field(description="The cases that have k evaluated trials, over which both are means.")


def count(trials: Iterable[TrialResult]) -> Counts:
    tally = Counter(trial.status for trial in trials)
    return Counts(passed=tally["passed"], failed=tally["failed"], errors=tally["error"], unchecked=tally["unchecked"])


def count_by_case(trials: Iterable[TrialResult]) -> dict[str, Counts]:
    return {thread: count(own) for thread, own in grouped(trials, lambda trial: trial.thread).items()}


def judge_gates(gates: Gates, trials: Sequence[TrialResult]) -> list[Gate]:
    members: dict[str | None, list[TrialResult]] = {tag: [] for tag in (*gates.tags, None)}
    for trial in trials:
        gated: set[str | None] = {tag for tag in trial.tags if tag in gates.tags}
        for tag in gated or {None}:
            members[tag].append(trial)
    return [
        _gate(tag, gates.default if tag is None else gates.tags[tag], count(own)) for tag, own in members.items() if own
    ]


def overall_verdict(gates: Iterable[Gate]) -> Verdict:
    verdicts = {gate.verdict for gate in gates}
    return "failed" if "failed" in verdicts else "passed" if verdicts == {"passed"} else "open"


def reliability(cases: Iterable[Counts]) -> list[Reliability]:
    """Both estimators are unbiased: each is a share of all the ways to pick k of a case's evaluated trials."""
    remaining, k, estimates = list(cases), 1, []
    while remaining := [case for case in remaining if case.evaluated >= k]:
        any_passes = fmean(1 - comb(case.failed, k) / comb(case.evaluated, k) for case in remaining)
        all_pass = fmean(comb(case.passed, k) / comb(case.evaluated, k) for case in remaining)
        estimates.append(Reliability(k=k, pass_at_k=any_passes, pass_hat_k=all_pass, cases=len(remaining)))
        k += 1
    return estimates


def decided_cases(cases: Mapping[str, Counts]) -> dict[str, bool]:
    """Whether each case passed. One failed trial decides it; passes beside an error do not."""
    return {
        thread: not case.failed for thread, case in cases.items() if case.failed or (case.passed and not case.errors)
    }


def _gate(tag: str | None, minimum: float, counts: Counts) -> Gate:
    checked = counts.evaluated + counts.errors
    verdict: Verdict = "open"
    # Divide: 7 / 100 is the very float that 0.07 is read as, while 0.07 * 100 is more than 7.
    if counts.evaluated and counts.passed / checked >= minimum:
        verdict = "passed"
    elif counts.evaluated and (counts.passed + counts.errors) / checked < minimum:
        verdict = "failed"
    return Gate(tag=tag, min_pass_rate=minimum, verdict=verdict, counts=counts)
