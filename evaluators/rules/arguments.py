"""A tool call's arguments as they are compared: what is known of them, what is left out, and where two differ."""

from collections.abc import Collection, Iterator
from typing import Any

from tracegrade.collector.model import ToolCall, Turn
from tracegrade.evaluators.rules.answers import was_cut
from tracegrade.evaluators.rules.same_call import canonical
from tracegrade.evaluators.rules.wording import brief


def recorded_arguments(call: ToolCall) -> Any:
    """None if the sender cut them or did not record them."""
    arguments = call.arguments
    return None if isinstance(arguments, str) and was_cut(arguments, call.spans) else arguments


def asked_for_bare(turn: Turn) -> set[str]:
    """The tools that the model only ever asked for with no arguments, in replies whose content was recorded."""
    bare: dict[str, bool] = {}
    for reply in turn.llm_calls:
        for request in reply.tool_requests:
            bare[request.name] = (
                bare.get(request.name, True)
                and request.arguments in (None, "", {})
                and any(message.content for message in reply.conversation or ())
                and not any(span.cut or span.raw.dropped_attributes_count for span in reply.spans)
            )
    return {name for name, is_bare in bare.items() if is_bare}


def without(value: Any, paths: Collection[str]) -> Any:
    """Leave out the keys at these dotted paths. A path goes through a list to each of its items."""
    if paths and isinstance(value, list | tuple):
        return [without(item, paths) for item in value]
    if paths and isinstance(value, dict):
        return {
            key: without(item, [path.removeprefix(f"{key}.") for path in paths if path.startswith(f"{key}.")])
            for key, item in value.items()
            if str(key) not in paths
        }
    return value


def differences(expected: Any, actual: Any, path: str = "") -> Iterator[str]:
    if not (isinstance(expected, dict) and isinstance(actual, dict)):
        if canonical(expected) != canonical(actual):
            yield f"{brief(path) or 'the input'} is {shown(actual)}, expected {shown(expected)}"
        return
    for key in expected | actual:
        inner = f"{path}.{key}" if path else str(key)
        if key not in actual:
            yield f"{brief(inner)} is absent, expected {shown(expected[key])}"
        elif key not in expected:
            yield f"{brief(inner)} is {shown(actual[key])}, expected absent"
        else:
            yield from differences(expected[key], actual[key], inner)


def shown(value: Any) -> str:
    return brief(canonical(value))
