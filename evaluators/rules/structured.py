"""Rules that hold what a model wrote to a JSON Schema."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

from pydantic import Field, JsonValue, field_validator
from pydantic_core import from_json

from tracegrade.collector.model import LlmCall, ToolRequest, Trace
from tracegrade.evaluators.evaluator import Rule
from tracegrade.evaluators.outcomes import Score, Skip
from tracegrade.evaluators.rules.answers import answers, was_cut
from tracegrade.evaluators.rules.patterns import searcher
from tracegrade.evaluators.rules.schemas import compiled
from tracegrade.evaluators.rules.subschemas import UnusableSchema
from tracegrade.evaluators.rules.tools import NO_TOOL_CALLS, own_tools
from tracegrade.evaluators.rules.wording import brief, counted, listed
from tracegrade.evaluators.targets import Target

_REQUESTS_NOT_CAPTURED = Skip("content_not_captured", "The model's requests for tools were cut or not recorded.")
# A trace's delegating tools and its agents, which are asked for once for each model call.
_names: WeakKeyDictionary[Trace, tuple[set[str], set[str]]] = WeakKeyDictionary()


class OutputJsonSchema(Rule):
    """Whether the answer is JSON that fits a schema."""

    id = "output_json_schema"
    levels = ("trace", "agent", "llm")

    answer_schema: dict[str, JsonValue] = Field(alias="schema", description="A JSON Schema. {} accepts any JSON.")

    @field_validator("answer_schema")
    @classmethod
    def _is_usable(cls, schema: dict[str, JsonValue]) -> dict[str, JsonValue]:
        try:
            for pattern in compiled(schema).patterns:
                searcher(pattern, case_sensitive=True)
        except UnusableSchema as unusable:
            raise ValueError(f"The schema cannot be used: {unusable}.") from None
        return schema

    def evaluate(self, target: Target) -> Score | Skip:
        (answer,) = answers(target)
        if answer.doubt:
            return answer.doubt
        try:
            value = from_json(answer.text, allow_inf_nan=False)
        except ValueError as error:
            return Score(0.0, False, f"The answer is not JSON: {error}." if answer.text else "The answer is empty.")
        try:
            fault = compiled(self.answer_schema).fault(value)
        except UnusableSchema as unusable:
            return Skip("schema_unusable", f"The schema cannot be used: {unusable}.")
        if fault:
            return Score(0.0, False, f"The answer does not fit the schema: {fault}.")
        return Score(1.0, True, "The answer is JSON that fits the schema.")


class ToolArgumentsValid(Rule):
    """The share of the model's tool requests whose arguments fit the schema that it was offered."""

    id = "tool_arguments_valid"
    levels = ("trace", "agent", "llm", "session")
    failure_is_final = True

    def evaluate(self, target: Target) -> Score | Skip:
        findings = list(_findings(target))
        doubts = [finding for finding in findings if isinstance(finding, Skip)]
        faults = [finding for finding in findings if isinstance(finding, str)]
        checked = len(findings) - len(doubts)
        valid = f"{checked - len(faults)} of {counted(checked, 'tool call')} had valid arguments."
        if faults:
            return Score((checked - len(faults)) / checked, False, f"{valid} Invalid: {listed(dict.fromkeys(faults))}.")
        if doubts:
            return doubts[0]
        return Score(1.0, True, valid) if checked else NO_TOOL_CALLS


def _findings(target: Target) -> Iterator[str | Skip | None]:
    """For each request: what is wrong with it, or why that cannot be told, or None if it is valid.

    A tool's own span is not consulted, because frameworks add, convert and default arguments on the way to it.
    """
    if target.call:
        if target.call.output_messages is None:
            yield _REQUESTS_NOT_CAPTURED
        yield from _check_requests(target.call, target.trace)
        return
    for trace in target.conversation.turns if target.conversation else [target.trace]:
        turn = target.run or trace
        for call in turn.llm_calls:
            yield from _check_requests(call, trace)
        unseen = any(call.output_messages is None and not call.error for call in turn.llm_calls)
        asked = sum(len(call.tool_requests) for call in turn.llm_calls)
        ran = sum(not call.depth for call in own_tools(turn))
        if turn.unknown_tool_calls or (ran and not asked) or (unseen and len(turn.tool_calls) > asked):
            yield _REQUESTS_NOT_CAPTURED


def _check_requests(call: LlmCall, trace: Trace) -> Iterator[str | Skip | None]:
    if not call.tool_requests:
        return
    if trace not in _names:
        _names[trace] = {each.name for each in trace.tool_calls if each.internal}, {run.name for run in trace.agents}
    delegations, agents = _names[trace]
    offered = {tool.name: tool.parameters for tool in call.offered_tools or ()}
    partly_recorded = (
        not offered
        or any(name.startswith(("{", "[")) for name in offered)  # a definition that was cut reads as a bare name
        or any(span.cut or span.raw.dropped_attributes_count for span in call.spans)
    )
    for request in call.tool_requests:
        if request.name in delegations:
            continue
        if request.name in offered or partly_recorded:
            yield _check_arguments(request, offered.get(request.name), call)
        elif request.name not in agents:  # smolagents' list leaves out its agents
            yield f"{brief(request.name)} (not offered)"


def _check_arguments(request: ToolRequest, schema: Any, call: LlmCall) -> str | Skip | None:
    name, arguments = brief(request.name), request.arguments
    if arguments == "":
        arguments = {}
    elif isinstance(arguments, str):
        if was_cut(arguments, call.spans):
            return Skip("content_not_captured", f"The sender cut the arguments of {name} short.")
        if schema is not None or (request.id and arguments.startswith("{")):  # a ReAct tool may take plain text
            return f"{name} (not a JSON object)"
    if not isinstance(schema, dict):
        return Skip("content_not_captured", f"The schema that was offered for {name} was not recorded.")
    if arguments is None and schema.get("properties") != {}:  # some senders leave out empty arguments
        return Skip("content_not_captured", f"The arguments of {name} were not recorded.")
    try:
        fault = compiled(schema, from_vendor=True).fault({} if arguments is None else arguments)
    except UnusableSchema as unusable:
        return Skip("schema_unusable", f"The schema of {name} cannot be used: {unusable}.")
    return f"{name} ({fault})" if fault else None
