"""Expected calls as one line of text: JSON, `sumTool(a=1, b=2)`, or bare names."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tracegrade.suites.evalsets.model import Call

_NO_CALLS = ("none", "no calls", "no tools")
_UNCLEAR = (*_NO_CALLS, "n/a", "na", "null", "no", "any")
_LONGEST = 131_072
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?)"""
_TOKEN = re.compile(rf"{_QUOTED}|->|\w+|.", re.DOTALL)
_ARGUMENT_NAME = re.compile(rf"{_QUOTED}|\b(?P<name>\w+)(?=\s*=)", re.DOTALL)
_SEPARATORS = (",", ";", "\n", "|", "->", "→")
_CALL = re.compile(r"(?P<name>\w[\w.:/-]*)\s*(?P<arguments>\(.*\))?", re.DOTALL)
_JSON_WORDS = {"true": True, "false": False, "null": None}
_HOW = (
    'Write a call as sumTool, as sumTool(a=1, b="text") or as JSON, with commas between calls. '
    "Inside YAML's [ ], put it in quotes."
)


def calls_in(text: str) -> list[Any]:
    """Each call is text or a mapping, and calls made in parallel are an inner list. Raises ValueError."""
    text = text.strip()
    if text.lower() in _NO_CALLS:
        return []
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        parts = _split(text)
        if len(parts) == 1 and _is_list(text):
            parts = _split(text[1:-1])
        return [_split(part[1:-1]) if _is_list(part) else part for part in parts]
    return value if isinstance(value, list) else [value]


def call_in(text: str) -> dict[str, Any]:
    """A call's `name` and `arguments`. Raises ValueError."""
    if text.strip().lower() in _UNCLEAR:
        raise ValueError("For no calls write none, by itself. To leave the calls unchecked, leave this empty.")
    if not (match := _CALL.fullmatch(text.strip())):
        raise ValueError(_HOW)
    return {"name": match["name"], "arguments": match["arguments"] and _arguments(match["arguments"])}


def calls_text(steps: Sequence[Call | list[Call]]) -> str:
    """Text that reads back as these calls: a line for each step, or JSON where the short form cannot say them."""

    def short(step: Call | list[Call]) -> str:
        if isinstance(step, list):
            return f"[{', '.join(map(short, step))}]"
        if not isinstance(step.arguments, dict):
            return step.name
        named = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in step.arguments.items())
        return f"{step.name}({', '.join(named)})"

    def whole(step: Any) -> Any:
        return list(map(whole, step)) if isinstance(step, list) else call_in(step) if isinstance(step, str) else step

    def plain(step: Call | list[Call]) -> Any:
        return list(map(plain, step)) if isinstance(step, list) else dict(step)

    meant = list(map(plain, steps))
    # Alone, brackets would be read as the list of steps.
    text = f"[{short(steps[0])}]" if len(steps) == 1 and isinstance(steps[0], list) else "\n".join(map(short, steps))
    with suppress(ValueError):
        if whole(calls_in(text)) == meant:
            return text or "none"
    return json.dumps(meant, ensure_ascii=False)


def is_bare_name(name: str) -> bool:
    match = _CALL.fullmatch(name)
    return match is not None and match["name"] == name and name.lower() not in _UNCLEAR


def _is_list(text: str) -> bool:
    return text.startswith("[") and text.endswith("]")


def _split(text: str) -> list[str]:
    parts: list[list[str]] = [[]]
    depth = 0
    for token in _TOKEN.findall(_bounded(text)):
        depth += (token in "([{") - (token in ")]}")
        if depth == 0 and token in _SEPARATORS:
            parts.append([])
        else:
            parts[-1].append(token)
    return [part for tokens in parts if (part := "".join(tokens).strip())]


def _bounded(text: str) -> str:
    if len(text) > _LONGEST:
        raise ValueError(f"Calls of over {_LONGEST:,} characters must be written as JSON.")
    return text


class _JsonWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(_JSON_WORDS[node.id]) if node.id in _JSON_WORDS else node


def _arguments(bracketed: str) -> Any:
    """Python's parser reads the literals. Nothing is run."""
    # Each name gains an underscore, since Python would refuse one such as `from`.
    source = "call" + _ARGUMENT_NAME.sub(
        lambda match: f"_{match[0]}" if match["name"] else match[0], _bounded(bracketed)
    )
    try:
        match ast.parse(source, mode="eval").body:
            case ast.Call(ast.Name(), [ast.Dict() as whole], []):
                return _literal(whole)
            case ast.Call(ast.Name(), [], named) if len({each.arg for each in named} - {None}) == len(named):
                return {str(each.arg)[1:]: _literal(each.value) for each in named}
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pass
    raise ValueError(f"Give each argument its name once, and put text in quotes. {_HOW}")


def _literal(node: ast.AST) -> Any:
    return json.loads(json.dumps(ast.literal_eval(_JsonWords().visit(node)), allow_nan=False))
