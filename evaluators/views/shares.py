"""Divide too little room among texts."""

from collections.abc import Collection, Mapping
from typing import TypeVar

Key = TypeVar("Key")


def share_out(room: int, sizes: Mapping[Key, int], favoured: Collection[Key], least: int) -> dict[Key, int]:
    """Each gets up to `least`. The favoured are served next, but leave a fifth of what remains for the others."""
    wants = {key: max(size - least, 0) for key, size in sizes.items()}
    spare = max(room - sum(sizes.values()) + sum(wants.values()), 0)
    others = {key: want for key, want in wants.items() if key not in favoured}
    held_back = min(sum(others.values()), spare // 5)
    given = _evenly(spare - held_back, {key: want for key, want in wants.items() if key in favoured})
    given |= _evenly(spare - sum(given.values()), others)
    return {key: min(size, least) + given[key] for key, size in sizes.items()}


def _evenly(room: int, wants: Mapping[Key, int]) -> dict[Key, int]:
    """What the small ones leave goes to the large."""
    given: dict[Key, int] = {}
    for key in sorted(wants, key=wants.__getitem__):
        given[key] = min(wants[key], room // (len(wants) - len(given)))
        room -= given[key]
    return given
