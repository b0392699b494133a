"""Parts of a trace as text that a model, or a person, can read. Every cut is marked."""

from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from typing import Any

from tracegrade.collector.model import Message, ToolCall, ToolRequest, as_text

MAX_VALUE_CHARACTERS = 60_000
MAX_ITEM_CHARACTERS = 12_000
NOT_RECORDED = "(not recorded)"
NOTHING = "none"


def cut(text: str, limit: int = MAX_ITEM_CHARACTERS) -> str:
    """Keep both ends: a conclusion is as likely to matter as an opening."""
    if len(text) <= limit:
        return text
    kept = limit // 2
    return f"{text[:kept]}\n[... {len(text) - 2 * kept:,} characters cut ...]\n{text[-kept:]}"


def readable(value: Any) -> str:
    if value is None:
        return NOT_RECORDED
    if isinstance(value, Message):
        return _message(value)
    if isinstance(value, ToolRequest):
        return _invocation(value.name, value.arguments)
    if isinstance(value, list) and not value:
        return NOTHING
    if isinstance(value, list) and not _is_json(value[0]):
        return numbered(map(readable, value))
    if is_dataclass(value) and type(value).__str__ is object.__str__:
        named = ((field.name, getattr(value, field.name)) for field in fields(value))
        return ", ".join(f"{name}: {readable(item)}" for name, item in named if item is not None) or NOT_RECORDED
    return as_text(value) if _is_json(value) else str(value)


def numbered(items: Iterable[str]) -> str:
    return "\n".join(f"{number}. {cut(item)}" for number, item in enumerate(items, 1)) or NOTHING


def tool_call_text(call: ToolCall) -> str:
    invocation = _invocation(call.name, call.arguments)
    if call.error:
        return f"{invocation} failed: {readable(call.error_message)}"
    return f"{invocation} returned: {NOT_RECORDED if call.result is None else as_text(call.result)}"


def reply_text(text: str | None, requests: list[ToolRequest]) -> str:
    parts = [*([text] if text else []), *(f"calls {readable(request)}" for request in requests)]
    return "\n".join(parts) or NOT_RECORDED


def _message(message: Message) -> str:
    return f"{message.role}: {reply_text(message.content, message.tool_calls)}"


def _invocation(name: str, arguments: Any) -> str:
    return f"{name}({'' if arguments is None else cut(as_text(arguments), MAX_ITEM_CHARACTERS // 2)})"


def _is_json(value: Any) -> bool:
    return value is None or isinstance(value, str | int | float | list | dict)
