"""One piece of feedback as an application posts it, and the score that it stands for."""

from hashlib import blake2b
from typing import Annotated, Any

from pydantic import Field, StringConstraints, field_validator
from pydantic_core import to_json

from tracegrade.collector.tags import tag
from tracegrade.monitors.fields import Definition, Label
from tracegrade.monitors.references import Subject
from tracegrade.store.errors import Invalid

_LARGEST = 1e15

Identifier = Annotated[str, StringConstraints(min_length=1, max_length=256), Field(coerce_numbers_to_str=True)]
Bound = Annotated[float, Field(ge=-_LARGEST, le=_LARGEST)]


class Vote(Subject):
    name: Label = Field(description="Such as `thumbs` or `csat`. Its results go by this name.")
    value: bool | float
    min: Bound | None = Field(None, description="The low end of a number's scale. By default 0.")
    max: Bound | None = Field(None, description="The high end. By default 1.")
    higher_is_better: bool = Field(True, description="False for such as `ticket_reopened`, where true is bad.")
    passed: bool | None = Field(None, description="By default, whether the score is above 0.5.")
    comment: str | None = Field(None, max_length=4000)
    user_id: Identifier | None = Field(None, description="Each user has one vote of a name on a subject.")
    id: Identifier | None = Field(None, description="Tells votes apart in place of `user_id`.")

    @field_validator("value", mode="before")
    @classmethod
    def _is_not_text(cls, value: Any) -> Any:
        if not isinstance(value, int | float) or not abs(value) <= _LARGEST:
            raise ValueError("Give true, false or a number, without quotes and of at most 15 digits")
        return value

    @property
    def scale(self) -> tuple[float, float]:
        return self.min or 0, 1 if self.max is None else self.max

    @property
    def scaled(self) -> float:
        low, high = self.scale
        return (self.value - low if self.higher_is_better else high - self.value) / (high - low)

    @property
    def passes(self) -> bool:
        return round(self.scaled, 9) > 0.5 if self.passed is None else self.passed

    @property
    def subject(self) -> int:
        return tag("trace_id", self.trace_id) if self.trace_id else tag("session_id", str(self.session_id))

    @property
    def ballot(self) -> tuple[str | None, ...]:
        """Of the votes on one trace or conversation, those that share this are the same vote."""
        return self.trace_id, self.session_id, self.name, self.id, None if self.id else self.user_id

    @property
    def identity(self) -> bytes:
        place = (None, None) if self.trace_id else (self.service, self.environment)
        return blake2b(to_json([*self.ballot, *place]), digest_size=16).digest()

    def check(self) -> None:
        super().check()
        low, high = self.scale
        if isinstance(self.value, bool) and (low, high) != (0, 1):
            raise Invalid("value", "true and false have no scale. Give a number, or remove min and max.")
        if low >= high:
            raise Invalid("max", "Give a max that is above the min.")
        if not low <= self.value <= high:
            raise Invalid("value", f"This is outside the scale of {low:g} to {high:g}. Give its own min and max.")


class Votes(Definition):
    items: list[Vote] = Field(min_length=1, max_length=500)
