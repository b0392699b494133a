"""Tool calls and answers that a model writes as ReAct text, where the framework uses no function calling."""

import re

from tracegrade.collector.dialects.messages import ToolRequest
from tracegrade.collector.json_text import json_or_text

_ACTION = re.compile(r"^Action: *(\S[^\n]{0,200})\n+Action Input: *(.*)", re.MULTILINE | re.DOTALL)
_END_OF_INPUT = re.compile(r"\n(?:Observation|```)")
_ANSWER = re.compile(r"^(?:Final )?Answer:", re.MULTILINE)


def written_answer(text: str) -> str:
    """The answer without the thought before it."""
    return _ANSWER.split(text, maxsplit=1)[-1] if text.startswith("Thought:") else text


def written_tool_call(text: str) -> ToolRequest | None:
    match = _ACTION.search(text) if "Action Input:" in text and "Final Answer:" not in text else None
    if match is None:
        return None
    return ToolRequest(None, match[1].strip(), json_or_text(_END_OF_INPUT.split(match[2], maxsplit=1)[0].strip()))
