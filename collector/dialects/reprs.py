"""Python objects that an instrumentation could not serialise, and printed instead."""

import re
from typing import Any

from tracegrade.collector.json_text import parse_json

_MAX_LENGTH = 200_000
_OPENING = re.compile(r"[A-Z]\w*\(\s*(?:\w+=|\))|<[\w.]+ object\b")
_TEXT = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN = re.compile(
    rf"""(?P<text>{_TEXT})|(?P<opaque><[^<>]*+>)|(?P<field>\w++=)"""
    r"""|(?P<open>\w*+\(|[\[{])|(?P<close>(?:,\s*+)?[)\]}])|(?P<word>\w++)|(?P<cut>['"])"""
)
_ESCAPE = re.compile(r'\\.|"')
_JSON_ESCAPES = {"\\'": "'", '"': '\\"', "\\x": "\\u00"}
_JSON_WORDS = {"None": "null", "True": "true", "False": "false"}
_PRINTED_PARTS = ("ResponseFunctionToolCall(", "{'annotations': ", '{"annotations": [], "text": ')
_TOOL_MESSAGE = re.compile(
    rf"(content=(?:{_TEXT}))(?: (?:name|id)=(?:{_TEXT}))* (tool_call_id=(?:{_TEXT}))( status='error')?"
)


def is_repr(text: str) -> bool:
    return text.endswith((")", ">", "...")) and _OPENING.match(text) is not None


def from_repr(text: Any) -> dict[str, Any] | None:
    """`Usage(total=3)` as `{"total": 3}`. It is respelled as JSON, so nothing in it is ever evaluated."""
    if not isinstance(text, str) or len(text) > _MAX_LENGTH:
        return None
    closers: list[str] = []

    def respell(match: re.Match[str]) -> str:
        token = match[0]
        match match.lastgroup:
            case "text":
                return '"' + _ESCAPE.sub(lambda found: _JSON_ESCAPES.get(found[0], found[0]), token[1:-1]) + '"'
            case "field":
                return f'"{token[:-1]}":'
            case "open":
                opener, closer = "[]" if token in ("(", "[") else "{}"
                closers.append(closer)
                return opener
            case "close" if closers:
                return closers.pop()
            case "opaque":
                return "null"
            case "word":
                return _JSON_WORDS.get(token, token)
        raise ValueError(token)

    try:
        value = parse_json(_TOKEN.sub(respell, text))
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def printed_tool_message(text: str) -> dict[str, Any] | None:
    """The fields of a LangChain ToolMessage that was passed to `str`."""
    match = _TOOL_MESSAGE.match(text) if len(text) <= _MAX_LENGTH else None
    return match and from_repr(f"Message(type='tool', {', '.join(filter(None, match.groups()))})")


def unprinted_part(part: dict[str, Any]) -> dict[str, Any]:
    """Some instrumentors of the OpenAI Agents SDK print tool calls and earlier answers into text parts."""
    content = part.get("content")
    return from_repr(content) or part if isinstance(content, str) and content.startswith(_PRINTED_PARTS) else part
