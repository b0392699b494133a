"""Shorten a text or a numbered list. Every cut is marked."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Self

from tracegrade.evaluators.views.shares import share_out

MAX_ITEM_CHARACTERS = 12_000
NOTHING = "none"
END_OF_MARK = " cut ...]"
_MARK_CHARACTERS = 40
_NUMBER_CHARACTERS = 8
_LEAST_OF_AN_ITEM = 1000  # rather than cut items shorter than this, some are left out


def cut(text: str, limit: int = MAX_ITEM_CHARACTERS) -> str:
    """Keep both ends: a conclusion is as likely to matter as an opening."""
    if len(text) <= max(limit, _MARK_CHARACTERS):
        return text
    kept = max(limit - _MARK_CHARACTERS, 0) // 2
    return f"{text[:kept]}\n{_mark(len(text) - 2 * kept, 'character')}\n{text[len(text) - kept :]}"


def shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return text.within(limit) if isinstance(text, Listing) else cut(text, limit)


class Listing(str):
    """Numbered lines that remember their items, so that they can be cut by whole ones."""

    _items: Sequence[str]
    _favoured: Sequence[int]
    _noun: str

    @classmethod
    def of(cls, items: Iterable[str], noun: str = "item", favoured: Sequence[int] = ()) -> Self:
        """The `favoured` items are kept first, and then the latest. With none, both ends are kept."""
        items = list(items)
        listing = cls("\n".join(f"{number}. {cut(item)}" for number, item in enumerate(items, 1)) or NOTHING)
        listing._items, listing._favoured, listing._noun = items, favoured, noun
        return listing

    def within(self, limit: int) -> str:
        room = limit - _MARK_CHARACTERS * (len(self._favoured) or 1)
        least = min(_LEAST_OF_AN_ITEM, max(room // 4, 3 * _MARK_CHARACTERS))
        shares = share_out(room, self._kept(room, least), self._favoured, least)
        lines = []
        following = 0
        for index in (*sorted(shares), len(self._items)):
            if index > following:
                lines.append(_mark(index - following, self._noun))
            if index in shares:
                lines.append(f"{index + 1}. {cut(self._items[index], shares[index] - _NUMBER_CHARACTERS)}")
            following = index + 1
        return "\n".join(lines)

    def _kept(self, room: int, least: int) -> dict[int, int]:
        """The items that there is room for, with their sizes. It takes no longer for a longer list."""
        sizes: dict[int, int] = {}
        for index in self._by_importance():
            if index not in sizes:
                size = min(len(self._items[index]), MAX_ITEM_CHARACTERS) + _NUMBER_CHARACTERS
                if min(size, least) > room:
                    break
                sizes[index] = size
                room -= min(size, max(least, room // 2) if index in self._favoured else least)
        return sizes

    def _by_importance(self) -> Iterator[int]:
        indexes = range(len(self._items))
        if self._favoured:
            return chain(self._favoured, reversed(indexes))
        return chain.from_iterable(zip(reversed(indexes), indexes, strict=True))


def _mark(count: int, noun: str) -> str:
    return f"[... {count:,} {noun}{'' if count == 1 else 's'}{END_OF_MARK}"
