"""Values as people read them. What was not recorded is a dash, never a zero."""

import json
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from tracegrade.api.cli import output
from tracegrade.store.times import DAY, MINUTE, SECOND, to_rfc3339

_UNKNOWN = "\N{EN DASH}"


def number(value: float | None) -> str:
    return (
        _UNKNOWN if value is None else f"{value:,.0f}" if value == int(value) or abs(value) >= 100 else f"{value:.3g}"
    )


def score(value: float | None) -> str:
    return _UNKNOWN if value is None else f"{value:.2f}"


def percent(share: float | None) -> str:
    """Only all is 100%, and only none is 0%."""
    if share is None:
        return _UNKNOWN
    if 0 < share < 0.01 or 0.99 < share < 1:
        return f"{min(max(share, 0.001), 0.999):.1%}"
    return f"{share:.0%}"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return _UNKNOWN
    if 0 < milliseconds < 1:
        return f"{milliseconds * 1000:.0f} \N{MICRO SIGN}s"
    if milliseconds < 1000:
        return f"{number(milliseconds if milliseconds < 10 else round(milliseconds))} ms"
    return f"{milliseconds / 1000:.3g} s" if milliseconds < 120_000 else f"{milliseconds / 60_000:,.0f} min"


def dollars(amount: float | None) -> str:
    return _UNKNOWN if amount is None else output.dollars(amount)


def minute(time: int) -> str:
    return to_rfc3339(time)[:16].replace("T", " ")


def second(time: int) -> str:
    return f"{minute(time)}{to_rfc3339(time)[16:19]} UTC"


def ago(time: int, now: int) -> str:
    if not -MINUTE < now - time < 7 * DAY:
        return minute(time)
    for unit, size in (("d", DAY), ("h", 60 * MINUTE), ("min", MINUTE), ("s", SECOND)):
        if now - time >= size:
            return f"{(now - time) // size} {unit} ago"
    return "just now"


def pretty(value: Any) -> str:
    """Text as it is, and anything else as indented JSON."""
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False, default=str)


def compact(value: Any) -> str:
    """As `pretty`, but JSON that fits on one line stays on it."""
    line = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return line if len(line) <= 100 else pretty(value)


def words(code: str) -> str:
    return code.replace("_", " ")


def in_query(value: object) -> str:
    return (
        value.isoformat()
        if isinstance(value, datetime)
        else json.dumps(value)
        if isinstance(value, bool)
        else str(value)
    )


FILTERS: dict[str, Callable[..., str]] = {
    **{
        each.__name__: each for each in (number, score, percent, duration, dollars, second, ago, pretty, compact, words)
    },
    "json": partial(json.dumps, ensure_ascii=False),
    "rfc3339": to_rfc3339,
}
