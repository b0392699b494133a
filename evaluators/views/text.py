"""Parts of a trace as text that a model, or a person, can read."""

from dataclasses import fields, is_dataclass
from typing import Any

from tracegrade.collector.model import Message, ToolCall, ToolRequest, as_text
from tracegrade.evaluators.views.cutting import MAX_ITEM_CHARACTERS, NOTHING, Listing, cut

NOT_RECORDED = "(not recorded)"


def readable(value: Any) -> str:
    if value is None:
        return NOT_RECORDED
    if isinstance(value, Message):
        return _message(value)
    if isinstance(value, ToolRequest):
        return _invocation(value.name, value.arguments)
    if isinstance(value, list) and not value:
        return NOTHING
    if isinstance(value, list) and isinstance(value[0], Message):
        return _messages(value)
    if isinstance(value, list) and not _is_json(value[0]):
        return Listing.of(map(readable, value))
    if is_dataclass(value) and type(value).__str__ is object.__str__:
        named = ((field.name, getattr(value, field.name)) for field in fields(value))
        return ", ".join(f"{name}: {readable(item)}" for name, item in named if item is not None) or NOT_RECORDED
    return as_text(value) if _is_json(value) else str(value)


def tool_call_text(call: ToolCall) -> str:
    invocation = _invocation(call.name, "arguments not recorded" if call.arguments is None else call.arguments)
    if call.error:
        return f"{invocation} failed: {readable(call.error_message)}"
    return f"{invocation} returned: {NOT_RECORDED if call.result is None else as_text(call.result)}"


def handoff_text(call: ToolCall, answers: list[str]) -> str:
    """`answers` are those of the agents that it ran. Any other data that comes back is the framework's own state."""
    if call.error:
        return tool_call_text(call)
    invocation = _invocation(call.name, call.arguments if isinstance(call.arguments, dict) else None)
    result = call.result if isinstance(call.result, str) else "\n".join(answers)
    return f"{invocation} returned: {result}" if result else invocation


def reply_text(text: str | None, requests: list[ToolRequest]) -> str:
    parts = [*([text] if text else []), *(f"calls {readable(request)}" for request in requests)]
    return "\n".join(parts) or NOT_RECORDED


def _messages(messages: list[Message]) -> str:
    asked = [index for index, message in enumerate(messages) if message.role == "user"]
    return Listing.of(map(_message, messages), "message", [*asked[-1:], len(messages) - 1, *asked[:1], 0])


def _message(message: Message) -> str:
    return f"{message.role}: {reply_text(message.content, message.tool_calls)}"


def _invocation(name: str, arguments: Any) -> str:
    return f"{name}({'' if arguments is None else cut(as_text(arguments), MAX_ITEM_CHARACTERS // 2)})"


def _is_json(value: Any) -> bool:
    return value is None or isinstance(value, str | int | float | list | dict)
