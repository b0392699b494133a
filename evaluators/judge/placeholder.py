"""One placeholder: a path of attributes, indexes and listed methods.

Python's parser reads the path, but nothing evaluates it. Each step is checked against the views' type annotations
when the judge is saved, and only checked steps are followed.
"""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args, get_origin

from tracegrade.evaluators.evaluator import Unusable
from tracegrade.evaluators.suggestions import choices
from tracegrade.evaluators.views.cutting import NOTHING
from tracegrade.evaluators.views.members import Member, members, present

_ALLOWED = 'A placeholder holds only attributes, indexes such as [0] or ["key"], and listed methods.'


class TemplateError(Unusable):
    def __init__(self, message: str) -> None:
        super().__init__("prompt", message)


class _Step(NamedTuple):
    key: str | int
    is_index: bool = False
    arguments: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Placeholder:
    root: str
    steps: tuple[_Step, ...]

    @property
    def path(self) -> tuple[str | int, ...]:
        return (self.root, *(step.key for step in self.steps))

    def value(self, scope: Mapping[str, Any]) -> Any:
        value = scope[self.root]
        for key, is_index, arguments in self.steps:
            if value is None:
                return None
            if is_index:
                try:
                    value = value[key]
                except (LookupError, TypeError):
                    return NOTHING
            else:
                value = getattr(value, str(key))
                value = value if arguments is None else value(**arguments)
        return value


def parse_placeholder(source: str, roots: Mapping[str, type]) -> Placeholder:
    try:
        node = ast.parse(source.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise TemplateError(f"{_ALLOWED} For a plain brace, put a space or a quote after it.") from None
    steps: list[_Step] = []
    root, _ = _follow(node, roots, steps)
    return Placeholder(root, tuple(steps))


def _follow(node: ast.expr, roots: Mapping[str, type], steps: list[_Step]) -> tuple[str, Any]:
    """Append the steps of `node`, and return its root's name and its own type."""
    match node:
        case ast.Name(id=name):
            if name not in roots:
                raise TemplateError(f"'{name}' is unknown at this level. {choices(name, roots)}")
            return name, roots[name]
        case ast.Subscript(value=owner, slice=index):
            root, owner_type = _follow(owner, roots, steps)
            key = _literal(index)
            if type(key) is int and get_origin(owner_type) is list:
                item_type = get_args(owner_type)[0]
            elif type(key) in (int, str) and owner_type is Any:
                item_type = Any
            else:
                raise TemplateError(f"{ast.unparse(owner)} cannot be indexed by [{ast.unparse(index)}].")
            steps.append(_Step(key, is_index=True))
            return root, item_type
        case ast.Attribute(value=owner, attr=name) | ast.Call(func=ast.Attribute(value=owner, attr=name)):
            root, owner_type = _follow(owner, roots, steps)
            if (member := members(owner_type).get(name)) is None:
                raise TemplateError(f"{ast.unparse(owner)} has no '{name}'. {_alternatives(name, owner_type)}")
            steps.append(_Step(name, arguments=_arguments(node, name, member)))
            return root, present(member.type)
    raise TemplateError(_ALLOWED)


def _arguments(node: ast.expr, name: str, member: Member) -> dict[str, Any] | None:
    if not isinstance(node, ast.Call):
        if member.parameters is not None:
            raise TemplateError(f"'{name}' is a method: write {name}().")
        return None
    if member.parameters is None:
        raise TemplateError(f"'{name}' is not a method: write it without ().")
    takes = member.parameters
    given = dict(zip(takes, node.args, strict=False)) | {str(word.arg): word.value for word in node.keywords}
    arguments = {parameter: _literal(value) for parameter, value in given.items()}
    if len(node.args) > len(takes) or not all(isinstance(v, takes.get(k, ())) for k, v in arguments.items()):
        listed = ", ".join(f"{key} ({getattr(hint, '__name__', hint)})" for key, hint in takes.items())
        raise TemplateError(f"{name}() takes {listed or 'no arguments'}.")
    return arguments


def _literal(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() as number)):
            return -number
    raise TemplateError(_ALLOWED)


def _alternatives(name: str, owner_type: Any) -> str:
    if get_origin(owner_type) is list:
        return "It is a list: take one item first, as in [0] or [-1]."
    if owner_type is Any:
        return f'It is the application\'s own data: write ["{name}"].'
    known = [key + ("" if member.parameters is None else "()") for key, member in members(owner_type).items()]
    return choices(name, known) if known else "It is a plain value."
