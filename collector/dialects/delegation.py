"""How frameworks spell the tools that pass work to another agent, or hand in the answer."""

import re
from collections.abc import Collection
from typing import Any

from tracegrade.collector.dialects.convention import dig
from tracegrade.collector.dialects.dspy import is_dspy
from tracegrade.collector.dialects.span import Span

_COWORKER_TOOLS = {"delegate_work_to_coworker", "ask_question_to_coworker"}  # CrewAI
_ALWAYS = {"transfer_to_agent", "handoff_to_agent", "handoff", "delegate_task_to_member", *_COWORKER_TOOLS}
_ADDRESSED = re.compile(r"(?:transfer_(?:back_)?to|hand_?off_to|delegate_to|ask)_(.+)")
_HANDOFF_NOTICE = re.compile(r"Transferred to (\S+), adopting the role of \1 immediately\.")


def identifier(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name).strip("_").lower()


def transfer_to(agent_name: str) -> str:
    """The name by which the OpenAI Agents SDK offers a handoff to the model."""
    return "transfer_to_" + re.sub(r"\W", "_", agent_name).lower()


def is_handoff_notice(text: str) -> bool:
    """AutoGen tells the next agent of a handoff as if the user had written it."""
    return _HANDOFF_NOTICE.match(text) is not None


def hands_in_answer(tool_name: str, span: Span) -> bool:
    """smolagents, Pydantic AI and DSPy have the model end a run by calling a tool of theirs."""
    if tool_name.startswith("final_result"):
        return "pydantic" in span.scope.name or tool_name == "final_result"
    return tool_name == "final_answer" or (tool_name in ("submit", "finish") and is_dspy(span))


def model_spelling(tool_name: str) -> str:
    """CrewAI's spans give its delegation tools a title; the model knows them by an identifier."""
    is_coworker_tool = tool_name.endswith(" coworker") and identifier(tool_name) in _COWORKER_TOOLS
    return identifier(tool_name) if is_coworker_tool else tool_name


def is_coworker_tool(tool_name: str) -> bool:
    return tool_name in _COWORKER_TOOLS


def coworker(arguments: Any) -> str | None:
    """An agent that CrewAI delegates to may have no span. It is then known only by the tool's argument."""
    name = dig(arguments, "coworker")
    return name if isinstance(name, str) else None


def may_be_delegation(tool_name: str) -> bool:
    return tool_name in _ALWAYS or _ADDRESSED.match(tool_name) is not None


def is_delegation(tool_name: str, agent_names: Collection[str]) -> bool:
    """transfer_to_billing is a handoff only beside an agent called billing: transfer_to_savings is a bank's tool."""
    addressed = _ADDRESSED.match(tool_name)
    return tool_name in _ALWAYS or (addressed is not None and identifier(addressed[1]) in agent_names)
