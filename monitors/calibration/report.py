"""How far an evaluator agrees with its labels, for each version, judge model and set of params."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import from_json, to_json
from sqlalchemy import Connection

from tracegrade.evaluators.targets import Level
from tracegrade.monitors.calibration.kappa import kappa, kappa_interval
from tracegrade.monitors.calibration.labels import LABELS, StoredLabel, label_in
from tracegrade.monitors.calibration.tables import labels
from tracegrade.monitors.calibration.verdicts import verdicts_of
from tracegrade.monitors.catalogue import entry_named
from tracegrade.monitors.reports import wilson_interval
from tracegrade.monitors.tally import Tally, tally

# They decide whether a judge answers, not what it says. The model is kept apart.
_OF_THE_CALL = ("provider", "model", "max_tokens", "max_retries", "timeout_seconds")


class Setup(NamedTuple):
    """Verdicts belong in one report only if they share this."""

    version: int | None
    level: Level
    model: str | None
    params: bytes

    @staticmethod
    def of(version: int | None, level: Level, model: str | None, params_json: str) -> "Setup":
        left_out = _OF_THE_CALL if model else ()
        params = {name: value for name, value in sorted(from_json(params_json).items()) if name not in left_out}
        return Setup(version, level, model, to_json(params))


class Confusion(BaseModel):
    both_pass: int
    false_pass: int = Field(description="Labelled fail, but the evaluator passed it.")
    false_fail: int = Field(description="Labelled pass, but the evaluator failed it.")
    both_fail: int


class Disagreement(BaseModel):
    label: StoredLabel
    passed: bool = Field(description="The evaluator's verdict.")
    score: float
    explanation: str


class CalibrationReport(Tally):
    version: int | None = Field(description="Null for a draft.")
    level: Level
    model: str | None = Field(description="The judge's.")
    params: dict[str, Any]
    not_evaluated: int = Field(description="Labelled targets on which it has no result.")
    confusion: Confusion
    agreement: float | None
    agreement_interval: tuple[float, float] | None = Field(description="Wilson's 95% interval.")
    kappa: float | None = Field(description="Null if labels and verdicts are all pass, or all fail.")
    kappa_interval: tuple[float, float] | None = Field(description="A 95% interval.")
    disagreements: list[Disagreement] = Field(description="Those in which the evaluator was surest come first.")


class Calibration(BaseModel):
    evaluator: str
    current_version: int
    labels: int
    reports: list[CalibrationReport] = Field(description="The newest version first.")


class CalibrationRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int | None = None
    limit: int = Field(50, ge=0, le=1000, description="The most disagreements in each report.")


def calibration(connection: Connection, name: str, request: CalibrationRequest) -> Calibration:
    entry = entry_named(connection, name)
    labelled = labels_of(connection, name)
    by_setup = verdicts_by_setup(connection, name, labelled)
    reports = [
        report(setup, [row for row in labelled if row.level == setup.level], verdicts, request.limit)
        for setup, verdicts in reversed(by_setup.items())
        if request.version in (None, setup.version)
    ]
    reports.sort(key=lambda each: -(each.version or 0))
    return Calibration(evaluator=name, current_version=entry.version, labels=len(labelled), reports=reports)


def labels_of(connection: Connection, evaluator: str) -> Sequence[Any]:
    """The latest first."""
    query = LABELS.where(labels.c.evaluator == evaluator)
    return connection.execute(query.order_by(labels.c.labelled_at.desc(), labels.c.id.desc())).all()


def verdicts_by_setup(connection: Connection, evaluator: str, labelled: Iterable[Any]) -> dict[Setup, dict[int, Any]]:
    """Each setup's latest verdict, by the label's id. An error does not take the place of an answer."""
    levels = {row.id: row.level for row in labelled}
    by_setup: dict[Setup, dict[int, Any]] = {}
    for row in verdicts_of(connection, evaluator):
        own = by_setup.setdefault(Setup.of(row.version, levels[row.label_id], row.model, row.params), {})
        if row.status != "error" or own.get(row.label_id, row).status == "error":
            own[row.label_id] = row
    return by_setup


def report(setup: Setup, labelled: Sequence[Any], verdicts: dict[int, Any], limit: int) -> CalibrationReport:
    """A verdict is a stored one, or an `Outcome`."""
    pairs = [(label, verdicts[label.id]) for label in labelled if label.id in verdicts]
    scored = [(label, verdict) for label, verdict in pairs if verdict.status == "scored"]
    cells = Counter((label.passed, verdict.passed) for label, verdict in scored)
    counts = cells[True, True], cells[False, True], cells[True, False], cells[False, False]
    wrong = [(label, verdict) for label, verdict in scored if label.passed != verdict.passed]
    wrong.sort(key=lambda pair: -abs(pair[1].score - pair[0].passed))
    agreed = len(scored) - len(wrong)
    return CalibrationReport(
        **tally((verdict.status, verdict.reason, 1) for _, verdict in pairs),
        **setup._asdict() | {"params": from_json(setup.params)},
        not_evaluated=len(labelled) - len(pairs),
        confusion=Confusion(**dict(zip(Confusion.model_fields, counts, strict=True))),
        agreement=agreed / len(scored) if scored else None,
        agreement_interval=wilson_interval(agreed, len(scored)) if scored else None,
        kappa=kappa(*counts),
        kappa_interval=kappa_interval(*counts),
        disagreements=[
            Disagreement(
                label=label_in(label), passed=verdict.passed, score=verdict.score, explanation=verdict.explanation
            )
            for label, verdict in wrong[:limit]
        ],
    )
