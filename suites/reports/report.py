"""All that is known of a run. As JSON it is the JSON report, and the other reports are made from it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from tracegrade.monitors.result import Finding
from tracegrade.store.bulk import grouped
from tracegrade.suites.plan import Commit, Gates
from tracegrade.suites.results import TrialResult
from tracegrade.suites.verdict import (
    Counts,
    Gate,
    Reliability,
    Verdict,
    count,
    count_by_case,
    judge_gates,
    overall_verdict,
    reliability,
)

_EXIT_CODES = {"passed": 0, "failed": 1, "open": 3, "unfinished": 3}
_EXPLANATIONS_KEPT = 3


class SuiteRun(BaseModel):
    id: int
    suite: str
    commit: Commit | None
    is_partial: bool = Field(description="Whether only some of the suite's threads were chosen.")
    targets: Gates = Field(default_factory=Gates, description="The pass rates that it needed.")
    started_at: datetime
    finished_at: datetime | None
    verdict: Verdict | Literal["unfinished"] = Field(description="`open`: too little was evaluated to say.")
    counts: Counts | None = Field(description="Null in a list until the run is finished.")
    newly_failing: list[str] = Field(description="Cases that passed in the last run that evaluated them.")
    newly_passing: list[str] = Field(description="Cases that failed in the last run that evaluated them.")


class Flaky(BaseModel):
    thread: str
    counts: Counts


class Cause(BaseModel):
    reason: str
    explanations: list[str] = Field(description="The commonest few. Each trial has its own.")
    trials: int
    threads: list[str]


class JudgeCost(BaseModel):
    judgements: int
    cached: int
    unpriced: int = Field(description="Judgements by a model with no price, which `cost_usd` leaves out.")
    input_tokens: int
    output_tokens: int
    cost_usd: float


class Report(SuiteRun):
    counts: Counts
    exit_code: int
    gates: list[Gate]
    cases: int
    pass_at_k: list[Reliability]
    flaky: list[Flaky] = Field(description="Cases with both a trial that passed and one that failed.")
    unreviewed: int = Field(description="Cases that were captured, and that nobody has confirmed.")
    errors: list[Cause] = Field(description="Why trials could not be evaluated, commonest first.")
    judges: JudgeCost | None = Field(description="Null if no judge was asked.")
    trials: list[TrialResult]


def build_report(run: SuiteRun, minimums: Gates, trials: list[TrialResult]) -> Report:
    gates, cases = judge_gates(minimums, trials), count_by_case(trials)
    verdict: Verdict | Literal["unfinished"] = overall_verdict(gates) if run.finished_at else "unfinished"
    return Report(
        **dict(run) | {"verdict": verdict, "counts": count(trials)},
        exit_code=_EXIT_CODES[verdict],
        gates=gates,
        cases=len(cases),
        pass_at_k=reliability(cases.values()),
        flaky=[Flaky(thread=thread, counts=case) for thread, case in cases.items() if case.passed and case.failed],
        unreviewed=len({trial.thread for trial in trials if not trial.reviewed}),
        errors=causes([trial for trial in trials if trial.status == "error"]),
        judges=_judge_cost([each for trial in trials for each in findings_of(trial) if each.cached is not None]),
        trials=trials,
    )


def findings_of(trial: TrialResult) -> Iterator[Finding]:
    for part in (*trial.turns, trial):
        yield from part.findings


def causes(trials: Sequence[TrialResult]) -> list[Cause]:
    found = []
    for reason, own in grouped(trials, lambda trial: trial.reason or trial.status).items():
        said = Counter(trial.explanation for trial in own if trial.explanation).most_common(_EXPLANATIONS_KEPT)
        threads = list(dict.fromkeys(trial.thread for trial in own))
        found.append(Cause(reason=reason, explanations=[text for text, _ in said], trials=len(own), threads=threads))
    return sorted(found, key=lambda cause: -cause.trials)


def unchecked_causes(report: Report) -> list[Cause]:
    return causes([trial for trial in report.trials if trial.status == "unchecked"])


def _judge_cost(judged: Sequence[Finding]) -> JudgeCost | None:
    if not judged:
        return None
    return JudgeCost(
        judgements=len(judged),
        cached=sum(bool(each.cached) for each in judged),
        unpriced=sum(each.cost_usd is None for each in judged),
        input_tokens=sum(each.input_tokens or 0 for each in judged),
        output_tokens=sum(each.output_tokens or 0 for each in judged),
        cost_usd=sum(each.cost_usd or 0 for each in judged),
    )
