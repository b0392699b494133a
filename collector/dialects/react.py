"""Tool calls that a model writes as ReAct text, where the framework uses no function calling."""

import re

from tracegrade.collector.dialects.messages import ToolRequest
from tracegrade.collector.json_text import json_or_text

_ACTION = re.compile(r"^Action: *(\S[^\n]{0,200})\n+Action Input: *(.*)", re.MULTILINE | re.DOTALL)
_END_OF_INPUT = re.compile(r"\n(?:Observation|```)")


def written_tool_call(text: str) -> ToolRequest | None:
    match = _ACTION.search(text) if "Action Input:" in text and "Final Answer:" not in text else None
    if match is None:
        return None
    return ToolRequest(None, match[1].strip(), json_or_text(_END_OF_INPUT.split(match[2], maxsplit=1)[0].strip()))
