"""Chat messages, read by their shape: any provider's or framework's format may turn up under any convention."""

from dataclasses import dataclass, field
from typing import Any

from tracegrade.collector.dialects.convention import dig, first_of
from tracegrade.collector.dialects.langchain import unwrap_message
from tracegrade.collector.dialects.reprs import unprinted_part
from tracegrade.collector.json_text import as_text, json_or_text

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "chatbot", "aimessagechunk", "tool-call"), "assistant"),
    **dict.fromkeys(("tool", "function", "tool-response"), "tool"),
}
# Request and response bodies keep their messages under one of these.
_LIST_KEYS = ("messages", "choices", "generations", "candidates", "contents", "message", "output", "input", "prompt")
_CONTENT_KEYS = ("parts", "content", "contents", "blocks", "text")
_CALL_TYPES = {"tool_call", "tool-call", "tool_use", "function_call", "server_tool_call", "server_tool_use"}
_RESULT_TYPES = {
    "tool_call_response",
    "tool-result",
    "tool_result",
    "function_call_output",
    "server_tool_call_response",
}
_CALL_KEYS = ("toolUse", "function_call", "functionCall", "tool_call")
_RESULT_KEYS = ("toolResult", "function_response", "functionResponse", "tool_call_result")
_TOOL_KEYS = {*_CALL_KEYS, *_RESULT_KEYS}
_TOOL_TYPES = _CALL_TYPES | _RESULT_TYPES
_UNSPOKEN_TYPES = {"reasoning", "thinking", "redacted_thinking", "compaction", "step-start"}
_MEDIA_KEYS = ("image", "document", "video", "inline_data", "inlineData", "file_data", "fileData")
_ID_KEYS = ("tool_call_id", "call_id", "toolCallId", "toolUseId", "tool_use_id", "id")


@dataclass(slots=True)
class ToolRequest:
    """A tool call as the model asked for it."""

    id: str | None
    name: str
    arguments: Any


@dataclass(slots=True)
class Message:
    role: str  # system, user, assistant or tool
    content: str | None
    tool_calls: list[ToolRequest] = field(default_factory=list)
    tool_call_id: str | None = None


@dataclass(slots=True)
class ToolDefinition:
    name: str
    description: str | None
    parameters: Any


def read_messages(value: Any, default_role: str) -> list[Message]:
    messages: list[Message] = []
    _collect(value, default_role, messages)
    return messages


def is_message(value: Any) -> bool:
    """Whether a value says, by a role, that it is a chat message."""
    return isinstance(value, dict) and _role(unwrap_message(value)) is not None


def read_tool_definitions(value: Any) -> list[ToolDefinition]:
    value = json_or_text(value)
    if isinstance(value, list):
        return [definition for item in value for definition in read_tool_definitions(item)]
    if isinstance(value, str):
        return [ToolDefinition(value, None, None)]
    if not isinstance(value, dict):
        return []
    if "name" not in value:
        inner = first_of(value, "function", "function_declarations", "toolSpec", "tool", "json_schema")
        return read_tool_definitions(inner) if inner else []
    schema = first_of(value, "parameters", "inputSchema", "input_schema", "parameters_json_schema", "parametersSchema")
    return [ToolDefinition(as_text(value["name"]), _text(value.get("description")), json_or_text(schema))]


def _collect(value: Any, role: str, messages: list[Message]) -> None:
    if isinstance(value, dict):
        _collect_object(unwrap_message(value), role, messages)
    elif isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES:  # LangChain's (role, text) pair
            _add_message({"content": value[1]}, _ROLES[value[0]], messages)
        else:
            for item in value:
                _collect(item, role, messages)
    elif isinstance(value, str) and value:
        messages.append(Message(role, value))


def _collect_object(item: dict[str, Any], role: str, messages: list[Message]) -> None:
    if own_role := _role(item):
        _add_message(item, own_role, messages)
    elif (kind := _type(item)) in _TOOL_TYPES:  # the Responses API lists these beside messages
        _add_message({"content": [item]}, "assistant", messages)
    elif kind in _UNSPOKEN_TYPES:
        return
    elif inner := first_of(item, *_LIST_KEYS):
        if system := first_of(item, "system", "instructions") if role == "user" else None:
            _add_message({"content": system}, "system", messages)
        _collect(inner, role, messages)
    elif is_message(item.get("content")):  # a Gemini candidate
        _collect(item["content"], role, messages)
    elif first_of(item, *_CONTENT_KEYS, "tool_calls", "toolCalls"):
        _add_message(item, role, messages)


def _role(item: dict[str, Any]) -> str | None:
    if ("role" in item or "content" in item) and isinstance(role := item.get("role") or item.get("type"), str):
        return _ROLES.get(role) or _ROLES.get(role.lower().removeprefix("messagerole."))
    return None


def _type(item: dict[str, Any]) -> str | None:
    kind = item.get("type") or item.get("block_type")
    return kind if isinstance(kind, str) else None


def _add_message(item: dict[str, Any], role: str, messages: list[Message]) -> None:
    content = first_of(item, *_CONTENT_KEYS)
    parts = content if isinstance(content, list) else [] if content is None else [content]
    count = len(messages)
    texts: list[str] = []
    requests: list[ToolRequest] = []
    for recorded in parts:
        if not isinstance(recorded, dict):
            texts.append(as_text(recorded) if recorded is not None else "")
        elif _is_no_tool(part := unprinted_part(recorded)):
            texts.append(_part_text(part))
        elif (result := _tool_result(part)) is not None:
            # Some formats put results inside user or assistant messages. Each becomes a message of its own.
            if requests or any(texts):
                messages.append(Message(role, _joined(texts), requests))
                texts, requests = [], []
            messages.append(result)
        elif (call := _call_in_part(part)) is not None:
            requests.extend(_tool_requests([call]))
        else:
            texts.append(_part_text(part))
    if listed := first_of(item, "tool_calls", "toolCalls", "function_call"):
        requests = _tool_requests(json_or_text(listed)) or requests
    if requests or any(texts) or len(messages) == count:
        call_id = _text(first_of(item, *_ID_KEYS)) if role == "tool" else None
        messages.append(Message(role, _joined(texts) or _text(item.get("refusal")), requests, call_id))


def _is_no_tool(part: dict[str, Any]) -> bool:
    return _TOOL_KEYS.isdisjoint(part) and _type(part) not in _TOOL_TYPES


def _call_in_part(part: dict[str, Any]) -> Any:
    return part if _type(part) in _CALL_TYPES else first_of(part, *_CALL_KEYS)


def _tool_requests(calls: Any) -> list[ToolRequest]:
    requests = []
    for call in calls if isinstance(calls, list) else [calls]:
        if isinstance(call, dict):
            call = call["tool_call"] if isinstance(call.get("tool_call"), dict) else call
            function = call["function"] if isinstance(call.get("function"), dict) else call
            if name := first_of(function, "name", "toolName", "tool_name"):
                arguments = first_of(function, "arguments", "args", "input", "tool_kwargs", "server_tool_call")
                requests.append(ToolRequest(_text(first_of(call, *_ID_KEYS)), as_text(name), json_or_text(arguments)))
    return requests


def _tool_result(part: dict[str, Any]) -> Message | None:
    result = part if _type(part) in _RESULT_TYPES else first_of(part, *_RESULT_KEYS)
    if not isinstance(result, dict):
        return None
    value = first_of(result, "response", "result", "output", "content", "server_tool_call_response")
    if isinstance(value, dict) and value.keys() == {"type", "value"}:
        value = value["value"]
    call_id = first_of(result, *_ID_KEYS) or dig(result, "origin", "id")
    return Message("tool", _text(text_of_blocks(value)), tool_call_id=_text(call_id))


def text_of_blocks(value: Any) -> Any:
    """The text of a list of text blocks. Any other value is returned as it is."""
    if isinstance(value, list) and value and all(_is_text_block(block) for block in value):
        return "\n".join(block["text"] for block in value)
    return value


def _is_text_block(block: Any) -> bool:
    return (
        isinstance(block, dict) and isinstance(block.get("text"), str) and (len(block) == 1 or _type(block) == "text")
    )


def _part_text(part: dict[str, Any]) -> str:
    if isinstance(inner := part.get("message_content"), dict):
        part = inner
    kind = _type(part)
    if kind in _UNSPOKEN_TYPES or part.get("thought") or "reasoningContent" in part:
        return ""
    if kind in (None, "text", "input_text", "output_text", "refusal"):
        if (text := first_of(part, "text", "content", "refusal")) is not None:
            return as_text(text)
        if kind is not None:
            return ""
        kind = next((key for key in _MEDIA_KEYS if part.get(key)), None)
    # A picture or file still takes its place, so that a turn with nothing else is not mistaken for the one before.
    return f"[{as_text(part.get('modality') or kind)}]" if kind else as_text(part)


def _joined(texts: list[str]) -> str | None:
    return "\n".join(filter(None, texts)) or None


def _text(value: Any) -> str | None:
    return None if value is None else as_text(value)
