"""Times are whole nanoseconds since the epoch inside, and RFC 3339 text outside."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer
from sqlalchemy import ColumnElement

from tracegrade.store.columns import MAX_INTEGER

SECOND = 1_000_000_000
MINUTE = 60 * SECOND
DAY = 86_400 * SECOND
BucketSize = Literal["minute", "hour", "day"]
BUCKET_SECONDS: dict[BucketSize, int] = {"minute": 60, "hour": 3600, "day": 86400}
Bounds = tuple[int | None, int | None]  # from, and up to but not including
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_nanoseconds(moment: datetime) -> int:
    return min(max((moment - _EPOCH) // timedelta(microseconds=1) * 1000, 0), MAX_INTEGER)


def to_rfc3339(nanoseconds: int) -> str:
    seconds, fraction = divmod(nanoseconds, SECOND)
    whole = (_EPOCH + timedelta(seconds=seconds)).isoformat()[:19]
    return f"{whole}.{fraction:09d}Z" if fraction else f"{whole}Z"


def spelt_duration(nanoseconds: int) -> str:
    """In the largest unit that it is a whole number of, such as "90 minutes"."""
    units = {"day": DAY, "hour": 60 * MINUTE, "minute": MINUTE}
    unit, size = next(((unit, size) for unit, size in units.items() if nanoseconds % size == 0), ("second", SECOND))
    return f"{nanoseconds / size:g} {unit}{'' if nanoseconds == size else 's'}"


def _restore_plus(value: object) -> object:
    """In a query string, the unescaped + of an offset such as +02:00 arrives as a space."""
    return f"{value[:-6]}+{value[-5:]}" if isinstance(value, str) and len(value) > 20 and value[-6] == " " else value


# A time that we serve, and a time that a user gives.
Timestamp = Annotated[int, PlainSerializer(to_rfc3339, return_type=str)]
Moment = Annotated[AwareDatetime, BeforeValidator(_restore_plus)]


class TimeRange(BaseModel):
    """A range of trace start times."""

    model_config = ConfigDict(extra="forbid")

    since: Moment | None = Field(None, description="Traces that started at or after this time.")
    until: Moment | None = Field(None, description="Traces that started before this time.")

    def bounds(self) -> Bounds:
        low, high = (to_nanoseconds(moment) if moment else None for moment in (self.since, self.until))
        return low, high

    def covers(self, column: ColumnElement[int]) -> list[ColumnElement[bool]]:
        return within(column, *self.bounds())


def overlap(*ranges: Bounds) -> tuple[int, int]:
    """What the ranges have in common, within what the database can hold."""
    lows, highs = ([end for end in ends if end is not None] for ends in zip(*ranges, strict=True))
    return max([0, *lows]), min([MAX_INTEGER, *highs])


def within(column: ColumnElement[int], low: int | None, high: int | None) -> list[ColumnElement[bool]]:
    return [*([] if low is None else [column >= low]), *([] if high is None else [column < high])]
