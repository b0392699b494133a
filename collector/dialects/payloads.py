"""Find the question or the answer in what an application's own function took or returned."""

from typing import Any

from tracegrade.collector.dialects.adk import is_relayed_context
from tracegrade.collector.dialects.delegation import is_handoff_notice
from tracegrade.collector.dialects.langchain import tool_message
from tracegrade.collector.dialects.messages import Message, is_message, read_messages
from tracegrade.collector.dialects.reprs import is_repr
from tracegrade.collector.json_text import as_text

_QUESTION_KEYS = (
    *("question", "user_input", "user_message", "user_msg", "user_query", "query", "input", "inputs", "new_message"),
    *("message", "messages", "prompt", "task", "request", "text", "input_args"),
)
_ANSWER_KEYS = (
    *("final_answer", "final_output", "answer", "response", "reply", "raw", "output", "outputs", "result"),
    *("messages", "message", "content", "text"),
)
_CALL_KEYS = {"args", "kwargs", "sanitize_inputs_outputs"}  # the last is smolagents' own


def question_index(messages: list[Message]) -> int | None:
    """Where this turn starts: the last message that the user wrote."""
    for index in range(len(messages) - 1, -1, -1):
        message = messages[index]
        if message.role == "user" and not (
            is_relayed_context(text := message.content or "") or is_handoff_notice(text)
        ):
            return index
    return None


def last_question(messages: list[Message]) -> str | None:
    index = question_index(messages)
    return None if index is None else messages[index].content


def final_answer(messages: list[Message]) -> str | None:
    """The closing message's text. An earlier assistant message may be another turn's answer, so it never stands in."""
    return messages[-1].content if messages and messages[-1].role == "assistant" else None


def question_in(payload: Any) -> str | None:
    """The question, if the payload names one."""
    payload = call_arguments(payload)
    if isinstance(payload, str):
        return _spoken(payload)
    if _is_conversation(payload):
        return last_question(read_messages(payload, "user"))
    if isinstance(payload, dict):
        for key in _QUESTION_KEYS:
            if key in payload and (question := question_in(payload[key])):
                return question
    return None


def answer_in(payload: Any) -> str | None:
    """The answer, if the payload names one."""
    if isinstance(payload, str):
        return _spoken(payload)
    if _is_conversation(payload):
        return final_answer(read_messages(payload[-1] if isinstance(payload, list) else payload, "assistant"))
    if isinstance(payload, dict):
        for key in _ANSWER_KEYS:
            if key in payload and (answer := answer_in(payload[key])):
                return answer
        if "structured_response" in payload and _ends_with_tool_result(payload.get("messages")):
            return as_text(payload["structured_response"])
    return None


def _ends_with_tool_result(messages: Any) -> bool:
    """So it is when LangChain's agent has handed in a structured answer. Otherwise its state may hold an old one."""
    return isinstance(messages, list) and bool(messages) and tool_message(messages[-1]) is not None


def sole_text(payload: Any) -> str | None:
    """The one string among a function's arguments, whatever the application called it."""
    payload = call_arguments(payload)
    values = payload.values() if isinstance(payload, dict) else payload if isinstance(payload, list) else ()
    texts = [value for value in values if isinstance(value, str) and _spoken(value)]
    return texts[0] if len(texts) == 1 else None


def call_arguments(payload: Any) -> Any:
    """Open the {"args": [...], "kwargs": {...}} in which decorators record a call."""
    if not isinstance(payload, dict) or "kwargs" not in payload or not payload.keys() <= _CALL_KEYS:
        return payload
    args, kwargs = payload.get("args"), payload["kwargs"]
    if not args or not isinstance(args, list) or not isinstance(kwargs, dict):
        return kwargs
    return args[0] if len(args) == 1 and not kwargs else {"args": args, **kwargs}


def _spoken(text: str) -> str | None:
    """A printed object is not what anybody said."""
    return text if text and not is_repr(text) else None


def _is_conversation(payload: Any) -> bool:
    if not isinstance(payload, list):
        return is_message(payload)
    last = payload[-1] if payload else None
    return is_message(last) or _is_role_pair(payload) or _is_role_pair(last)


def _is_role_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and value[0] in ("user", "human", "assistant", "ai")
