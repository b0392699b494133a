"""What to offer in place of a name that is not known."""

from collections.abc import Iterable
from difflib import get_close_matches


def choices(wrong: str, known: Iterable[str]) -> str:
    names = sorted(known)
    if close := get_close_matches(wrong, names, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(names[:30])}." if names else ""
