"""Compare two sequences of tool names."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

Steps = Sequence[Sequence[str]]


def longest_common_subsequence(expected: Sequence[str], actual: Sequence[str]) -> tuple[str, ...]:
    """Hyyrö's form of the usual table: a row is one integer, with a 0 bit wherever the length grows."""
    places: dict[str, int] = {}
    for index, name in enumerate(expected):
        places[name] = places.get(name, 0) | 1 << index
    names = [name for name in actual if name in places]
    rows = [(1 << len(expected)) - 1]
    for name in names:
        matched = rows[-1] & places[name]
        rows.append(((rows[-1] + matched) | (rows[-1] - matched)) & rows[0])
    found = []
    row, column = len(names), len(expected) - 1
    while row and column >= 0:
        if rows[row] >> column & 1:
            column -= 1
            continue
        row -= 1
        if rows[row] >> column & 1:
            found.append(names[row])
            column -= 1
    return tuple(reversed(found))


def lined_up(expected: Steps, actual: Steps) -> tuple[list[str], list[str]]:
    """Both as flat lists, with the names in each step ordered to suit the other side.

    If any such orders make the lists equal, or the first a subsequence of the second, these do.
    """
    waiting = deque(map(Counter, expected))
    as_expected = _in_order_of(chain.from_iterable(expected))
    met: list[str] = []
    made: list[str] = []
    for step in actual:
        spare = Counter(step)
        while waiting:
            shared = _take_shared(waiting[0], spare)
            met += shared
            made += shared
            if waiting[0]:
                break
            waiting.popleft()
        made += sorted(spare.elements(), key=as_expected)
    # After a call that never came, the rest can still be in order.
    as_made = _in_order_of(made)
    unmet = (sorted(step.elements(), key=as_made) for step in waiting)
    return [*met, *chain.from_iterable(unmet)], made


def _in_order_of(names: Iterable[str]) -> Callable[[str], tuple[int, str]]:
    rank = {name: place for place, name in enumerate(dict.fromkeys(names))}
    return lambda name: (rank.get(name, len(rank)), name)


def _take_shared(one: Counter[str], other: Counter[str]) -> list[str]:
    shared = sorted((min(one, other, key=len) & max(other, one, key=len)).elements())
    for names in (one, other):
        for name in shared:
            names[name] -= 1
            if not names[name]:
                del names[name]
    return shared
