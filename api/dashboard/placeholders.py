"""What a prompt or a user's function can reach at each level, read from the view classes."""

import inspect
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple, get_args, get_origin

from tracegrade.evaluators.targets import Level
from tracegrade.evaluators.views.members import members, present
from tracegrade.evaluators.views.scope import ROOTS


class Reachable(NamedTuple):
    path: str
    note: str


@cache
def placeholders(level: Level) -> dict[str, list[Reachable]]:
    """By root. The first is the thing being evaluated."""
    return {root: list(_below(root, view)) for root, view in ROOTS[level].items()}


def _below(owner: str, view: Any) -> Iterator[Reachable]:
    for name, member in sorted(members(view).items(), key=_simplest_first):
        path, kind = f"{owner}.{name}{'' if member.parameters is None else '()'}", present(member.type)
        source = getattr(view, name, None)
        note = inspect.getdoc(source) if isinstance(source, property) or inspect.isfunction(source) else None
        if get_origin(kind) is list and (each_has := members(get_args(kind)[0])):
            note = f"{note or ''} A list. Each has: {', '.join(sorted(each_has))}.".strip()
        yield Reachable(path, note or "")
        yield from _below(path, kind)


def _simplest_first(named: tuple[str, Any]) -> tuple[bool, bool, str]:
    name, member = named
    return member.type is not str or member.parameters is not None, bool(members(present(member.type))), name
