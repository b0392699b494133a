"""A stand-in for a language model. It follows a fixed script, so the example needs no key and no network."""

import operator
import re
from dataclasses import dataclass
from typing import Any

NAME = "scripted-model (not a real LLM)"

OPERATIONS = {
    "sumTool": operator.add,
    "subtractTool": operator.sub,
    "multiplyTool": operator.mul,
    "divideTool": operator.truediv,
}

_TOOLS = {"+": "sumTool", "-": "subtractTool", "*": "multiplyTool", "/": "divideTool"}
_SUM = re.compile(r"(\d{1,9})((?: *[-+*/] *\d{1,9})+)")


@dataclass(frozen=True)
class ToolRequest:
    name: str
    arguments: dict[str, float]


class TokenExpired(Exception):
    pass


@dataclass(frozen=True)
class ScriptedModel:
    from_memory: bool = False  # as after a careless change of prompt: the answers are still right, for now
    token_expired: bool = False

    @property
    def system_prompt(self) -> str:
        return "You are a math tutor. " + ("Answer quickly." if self.from_memory else "Use a tool for every step.")

    def next_move(self, question: str, tool_results: list[Any]) -> ToolRequest | str:
        """Work from left to right, one tool call for each operator, and then answer."""
        if self.token_expired:
            raise TokenExpired("401 Unauthorized: the access token has expired")
        if (found := _SUM.search(question)) is None:
            return "I can help with sums such as 12 + 30 - 5."
        steps = re.findall(r"([-+*/]) *(\d+)", found[2])
        so_far = tool_results[-1] if tool_results else int(found[1])
        if isinstance(so_far, str):
            return f"That one has no answer: {so_far}."
        if "in your head" in question and len(steps) == 1 and steps[0][0] == "+":
            return f"{found[0]} = {so_far + int(steps[0][1]) + 1}"  # the silent failure: no tool, and a wrong answer
        if len(tool_results) == len(steps):
            return f"{found[0]} = {so_far:g}"
        sign, operand = steps[len(tool_results)]
        request = ToolRequest(_TOOLS[sign], {"a": so_far, "b": int(operand)})
        return self.next_move(question, [*tool_results, _in_its_head(request)]) if self.from_memory else request


def _in_its_head(request: ToolRequest) -> Any:
    try:
        return OPERATIONS[request.name](*request.arguments.values())
    except ZeroDivisionError as error:
        return str(error)
