"""A monitor as its user defines it."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator, model_validator

from tracegrade.collector.filters import TraceFilter
from tracegrade.evaluators.targets import Level
from tracegrade.monitors.fields import Definition, Description, Label, Name
from tracegrade.store.times import Moment

WITH_MODEL = " with "
_DECIDES_RESULTS = ("start", "end", "filter", "sampling_rate", "evaluators")

MonitorType = Literal["future", "past", "feedback"]
Rate = Annotated[float, Field(gt=0, le=1)]
Interval = Annotated[float, Field(ge=1, le=31 * 86400)]
Dollars = Annotated[float, Field(gt=0, le=1_000_000)]
Calls = Annotated[int, Field(ge=1, le=10**9)]


class EvaluatorUse(Definition):
    evaluator: Name = Field(description="A built-in or custom evaluator.")
    name: Label | None = Field(None, description="What its results are called. By default, the evaluator's own name.")
    level: Level | None = None
    agents: list[Label] = Field(default_factory=list, max_length=100, description="Only these agents' runs or calls.")
    params: dict[str, Any] = Field(default_factory=dict)
    sampling_rate: Rate | None = Field(None, description="In place of the monitor's.")

    @model_validator(mode="before")
    @classmethod
    def _may_be_only_a_name(cls, use: Any) -> Any:
        return {"evaluator": use} if isinstance(use, str) else use

    @property
    def provider_name(self) -> str | None:
        """Of a judge. One with only a model has a provider of its own, named after it."""
        if not self.params.keys() >= {"provider", "model", "max_retries"}:  # a saved judge has them all filled in
            return None
        return str(self.params["provider"] or f"model:{self.params['model']}")

    @property
    def health_name(self) -> str | None:
        has_both = self.provider_name and self.params["provider"] and self.params["model"]
        return f"{self.provider_name}{WITH_MODEL}{self.params['model']}" if has_both else self.provider_name


Uses = Annotated[list[EvaluatorUse], Field(max_length=50)]


class AlertRule(Definition):
    evaluator: Label | None = Field(None, description="By default, each of the monitor's.")
    metric: Literal["pass_rate", "mean"] = "pass_rate"
    below: float = Field(gt=0, le=1)
    window_seconds: float = Field(3600, ge=1, le=31 * 86400)
    min_samples: int = Field(20, ge=1, le=10**9, description="With fewer scores, it neither fires nor resolves.")


AlertRules = Annotated[list[AlertRule], Field(max_length=50)]


class MonitorDefinition(Definition):
    name: Name
    type: MonitorType = Field(
        "future", description="Traces received after it is made, or before. `feedback` holds what applications post."
    )
    description: Description = ""
    interval_seconds: Interval = Field(10, description="How often it looks for newly settled traces.")
    start: Moment | None = Field(None, description="With this, a future monitor scores the past first.")
    end: Moment | None = None
    filter: TraceFilter = Field(default_factory=TraceFilter)
    sampling_rate: Rate = Field(1.0, description="By a hash of the session id, or else the trace id.")
    daily_budget_usd: Dollars = Field(10, description="For its judges, from midnight UTC.")
    daily_budget_calls: Calls = Field(10_000, description="In its place, for models that have no price.")
    evaluators: Uses = Field(default_factory=list, validate_default=True, description="None for the type `feedback`.")
    alerts: AlertRules = Field(default_factory=list)

    @field_validator("evaluators")
    @classmethod
    def _has_something_to_run(cls, uses: list[EvaluatorUse], known: ValidationInfo) -> list[EvaluatorUse]:
        if not uses and known.data.get("type") != "feedback":
            raise ValueError("List should have at least 1 item: name an evaluator to run")
        return uses

    def changes_from(self, before: "MonitorDefinition") -> list[str]:
        """The fields that differ. To Python, 1, 1.0 and True are all equal, but to a filter they are not."""
        has_other_tags = set(self.filter.tags()) != set(before.filter.tags())
        return [
            field for field, value in self if value != getattr(before, field) or (field == "filter" and has_other_tags)
        ]

    def scoring_changes_from(self, before: "MonitorDefinition") -> list[str]:
        return [field for field in self.changes_from(before) if field in _DECIDES_RESULTS]


class MonitorEdit(Definition):
    """Each field that is given replaces the monitor's own, whole."""

    name: Name | None = None
    type: MonitorType | None = None
    description: Description | None = None
    interval_seconds: Interval | None = None
    start: Moment | None = None
    end: Moment | None = None
    filter: TraceFilter | None = None
    sampling_rate: Rate | None = None
    daily_budget_usd: Dollars | None = None
    daily_budget_calls: Calls | None = None
    evaluators: Uses | None = None
    alerts: AlertRules | None = None
