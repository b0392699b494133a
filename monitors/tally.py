"""How many results there are of each outcome, as runs and summaries both give it."""

from collections import Counter
from collections.abc import Iterable

from pydantic import BaseModel


class Tally(BaseModel):
    scored: int
    skipped: int
    errors: int
    reasons: dict[str, int]


def tally(counts: Iterable[tuple[str, str | None, int]]) -> Tally:
    """Add up (status, reason, how many)."""
    statuses: Counter[str] = Counter()
    reasons: Counter[str] = Counter()
    for status, reason, count in counts:
        statuses[status] += count
        if reason:
            reasons[reason] += count
    return Tally(scored=statuses["scored"], skipped=statuses["skipped"], errors=statuses["error"], reasons=reasons)
