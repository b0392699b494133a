"""How many results there are of each outcome, as runs and summaries both give it."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel


class Tally(BaseModel):
    scored: int
    skipped: int
    errors: int
    reasons: dict[str, int]


def tally(counts: Iterable[tuple[str, str | None, int]]) -> dict[str, Any]:
    """Add up (status, reason, how many), as the fields of a `Tally`."""
    statuses = {"scored": 0, "skipped": 0, "error": 0}
    reasons: dict[str, int] = {}
    for status, reason, count in counts:
        statuses[status] += count
        if reason:
            reasons[reason] = reasons.get(reason, 0) + count
    return {
        "scored": statuses["scored"],
        "skipped": statuses["skipped"],
        "errors": statuses["error"],
        "reasons": reasons,
    }
