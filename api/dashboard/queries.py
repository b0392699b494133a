"""Read a page's address into the same request models that REST uses."""

from typing import Literal, TypeVar

from fastapi import Request
from pydantic import BaseModel

from tracegrade.monitors.fields import validated
from tracegrade.store.times import DAY, MINUTE, to_rfc3339

Model = TypeVar("Model", bound=BaseModel)
Range = Literal["1h", "24h", "7d", "30d", "all"]

RANGES: dict[str, int] = {"1h": 60 * MINUTE, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY}


def query_as(model: type[Model], request: Request, **fixed: object) -> Model:
    """A form sends its empty fields too, and a page has parameters that its model does not. Both are passed over."""
    given = {name: value for name, value in request.query_params.items() if value and name in model.model_fields}
    return validated(model, given | {name: value for name, value in fixed.items() if value is not None})


def start_of(period: Range, now: int) -> str | None:
    """On a whole minute, so that the roll-ups can answer."""
    return to_rfc3339((now - RANGES[period]) // MINUTE * MINUTE) if period in RANGES else None
