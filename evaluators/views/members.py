"""What a view makes public, read from its annotations. Prompts, users' code and the editor all go by this."""

import inspect
from functools import cache
from types import NoneType, UnionType
from typing import Any, NamedTuple, get_args, get_type_hints


class Member(NamedTuple):
    type: Any
    parameters: dict[str, Any] | None  # a method's, with their types; None for an attribute


@cache
def members(view: Any) -> dict[str, Member]:
    if not (inspect.isclass(view) and view.__module__.startswith("tracegrade.")) or issubclass(view, str):
        return {}
    found = {name: Member(hint, None) for name, hint in get_type_hints(view).items()}
    for name, member in inspect.getmembers(view):
        if isinstance(member, property):
            found[name] = Member(get_type_hints(member.fget)["return"], None)
        elif inspect.isfunction(member) and not name.startswith("_"):
            hints = get_type_hints(member)
            found[name] = Member(hints.pop("return"), hints)
    return {name: member for name, member in found.items() if not name.startswith("_")}


def present(hint: Any) -> Any:
    """The type without its `| None`."""
    return next(arm for arm in get_args(hint) if arm is not NoneType) if isinstance(hint, UnionType) else hint
