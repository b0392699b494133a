"""Pair as many expected calls as can be with actual ones. Taking the first that fits would lose some pairs."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple


class Item(NamedTuple):
    """An expected item fits an actual one with which it shares a label. Its earlier labels are tried first."""

    labels: tuple[Hashable, ...]
    step: int = 0


def pair(expected: Sequence[Item], actual: Sequence[Item], *, in_order: bool = False) -> dict[int, int]:
    """For each actual item that has a partner, the expected one's index.

    With `in_order`, two items fit only if their steps cover a common position. So all are paired exactly when
    shuffling within steps can line the lists up.
    """
    if in_order:
        facing = dict.fromkeys((left.step, right.step) for left, right in zip(expected, actual, strict=False))
    else:
        expected, actual = ([Item(item.labels) for item in side] for side in (expected, actual))
        facing = {(0, 0): None}
    graph = _Graph(expected, actual, list(facing))
    partners: dict[int, int] = {}
    untaken = _Walk(graph)
    waiting = list(range(len(expected)))
    while waiting:  # Pothen and Fan's method: a round looks at each item once, and few rounds are needed
        unvisited = _Walk(graph)
        left_over = [index for index in waiting if not _place(index, partners, untaken, unvisited)]
        if len(left_over) == len(waiting):
            break
        waiting = left_over
    return partners


class _Graph:
    """Items are linked through their labels, since a link for each two that fit would take quadratic room."""

    def __init__(self, expected: Sequence[Item], actual: Sequence[Item], facing: list[tuple[int, int]]) -> None:
        self.expected = expected
        wanted, self.offered = _by_step_and_label(expected), _by_step_and_label(actual)
        self.steps_offering: defaultdict[tuple[int, Hashable], list[int]] = defaultdict(list)
        for left, right in facing:
            for label in wanted[left].keys() & self.offered[right].keys():
                self.steps_offering[left, label].append(right)


class _Walk:
    """Hands out each actual item once at most."""

    def __init__(self, graph: _Graph) -> None:
        self._expected = graph.expected
        self._given: set[int] = set()
        offers = {(step, label): iter(items) for step, by in graph.offered.items() for label, items in by.items()}
        self._remaining: dict[tuple[int, Hashable], Iterator[int]] = {
            (left, label): chain.from_iterable([offers[right, label] for right in steps])
            for (left, label), steps in graph.steps_offering.items()
        }

    def next_fitting(self, index: int) -> int | None:
        labels, step = self._expected[index]
        for label in labels:
            for found in self._remaining.get((step, label), ()):
                if found not in self._given:
                    self._given.add(found)
                    return found
        return None


def _place(index: int, partners: dict[int, int], untaken: _Walk, unvisited: _Walk) -> bool:
    """Find an expected item a partner, moving others to new partners if need be."""
    seekers, claimed = [index], list[int]()  # each seeker claims the partner of the next
    while seekers:
        if (free := untaken.next_fitting(seekers[-1])) is not None:
            partners.update(zip([*claimed, free], seekers, strict=True))
            return True
        if (taken := unvisited.next_fitting(seekers[-1])) is not None:
            claimed.append(taken)
            seekers.append(partners[taken])
        else:
            del seekers[-1], claimed[-1:]
    return False


def _by_step_and_label(items: Sequence[Item]) -> defaultdict[int, dict[Hashable, list[int]]]:
    found: defaultdict[int, dict[Hashable, list[int]]] = defaultdict(dict)
    for index, item in enumerate(items):
        for label in item.labels:
            found[item.step].setdefault(label, []).append(index)
    return found
