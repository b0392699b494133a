"""Ballerina's *.evalset.json, both ways.

Each turn keeps its recording, and an export changes only what was edited since. What the format cannot say goes
under the key `tracegrade` of the thread, whose record is open.
"""

from collections import Counter
from difflib import get_close_matches
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tracegrade.evaluators.rules.same_call import canonical
from tracegrade.monitors.fields import field_path, mend, validated
from tracegrade.store.errors import Invalid
from tracegrade.suites.evalsets.ballerina_types import Closed, Recording
from tracegrade.suites.evalsets.model import MAX_THREADS, TOO_MANY_THREADS, Evalset, Thread, Turn
from tracegrade.suites.evalsets.typed import require_distinct_ids, turn_from
from tracegrade.suites.evalsets.vocabulary import as_name, refuse_commands

_OURS = "tracegrade"
_NO_TIME = "1970-01-01T00:00:00.000Z"
_RECORDING: TypeAdapter[Recording] = TypeAdapter(Closed[Recording])


def is_ballerina(document: Any) -> bool:
    if not isinstance(document, dict) or not isinstance(threads := document.get("threads"), list):
        return False
    return any(isinstance(thread, dict) and "traces" in thread for thread in threads) if threads else "id" in document


def from_ballerina(document: dict[str, Any], default_name: str | None) -> Evalset:
    refuse_commands(document, "")
    if len(document["threads"]) > MAX_THREADS:
        raise Invalid("threads", TOO_MANY_THREADS)
    threads = [_read_thread(thread, f"threads[{index}]") for index, thread in enumerate(document["threads"])]
    require_distinct_ids(threads, "threads")
    name = document.get("name", default_name)
    fields = {
        "name": as_name(name) if isinstance(name, str) else name,
        "description": document.get("description", ""),
        "ballerina": _without(document, "description", "threads"),
    }
    return validated(Evalset, fields | {"threads": threads})


def to_ballerina(evalset: Evalset) -> dict[str, Any]:
    kept = evalset.ballerina or {}
    name = kept.get("name")
    return {
        "id": kept["id"] if isinstance(kept.get("id"), str) else evalset.name,
        "name": name if isinstance(name, str) and as_name(name) == evalset.name else evalset.name,
        "description": evalset.description,
        "threads": [_write_thread(thread) for thread in evalset.threads],
        **_without(kept, "id", "name", "description", "threads"),
    }


def _read_thread(value: Any, at: str) -> Thread:
    thread = _object(value, at)
    refuse_commands(thread, at)
    kept = _without(thread, "id", "description", "traces", _OURS)
    for misspelt in get_close_matches(_OURS, kept, cutoff=0.8):
        raise Invalid(f"{at}.{misspelt}", f"There is no such field. Did you mean '{_OURS}'?")
    if not isinstance(traces := thread.get("traces"), list):
        raise Invalid(f"{at}.traces", "Give a list of turns.")
    ours = _object(thread.get(_OURS, {}), f"{at}.{_OURS}")
    refuse_commands(ours, f"{at}.{_OURS}")
    of_turns = _object(ours.get("turns", {}), f"{at}.{_OURS}.turns")
    turns = [_read_turn(trace, of_turns, f"{at}.traces[{index}]") for index, trace in enumerate(traces)]
    own = {key: thread[key] for key in ("id", "description") if key in thread}
    return validated(Thread, ours | own | {"turns": turns} | ({"ballerina": kept} if kept else {}), at)


def _read_turn(value: Any, of_turns: dict[str, Any], at: str) -> Turn:
    recording = _checked(_object(value, at), at)
    if (message := recording.get("userMessage", {}).get("content")) is None:
        raise Invalid(f"{at}.userMessage", "Give what the user says, as its `content`.")
    ours = _object(of_turns.get(recording.get("id", ""), {}), at)
    recorded = {"message": message, "answer": _answer(recording), "ballerina": recording}
    turn = turn_from({"tool_calls": _steps(recording)} | ours | recorded, at)
    if canonical(_flat(turn)) == canonical(_calls(recording)):
        return turn
    # The calls were edited in the file, so our own note of them is out of date.
    return turn_from(ours | recorded | {"tool_calls": _steps(recording)}, at)


def _checked(trace: dict[str, Any], at: str) -> dict[str, Any]:
    refuse_commands(trace, at)
    try:
        _RECORDING.validate_python(trace)
    except ValidationError as error:
        fault = max(error.errors(), key=lambda each: (each["type"] == "extra_forbidden", len(each["loc"])))
        # Pydantic's location also names the member of a union that it tried.
        steps = [step for step in fault["loc"] if not str(step).startswith(("function-", "list["))]
        known = list(Recording.__annotations__) if len(steps) == 1 else []
        raise Invalid(field_path((at, *steps)), mend(fault, known)) from None
    return trace


def _answer(recording: dict[str, Any]) -> Any:
    output = recording.get("output")
    return output.get("content") if isinstance(output, dict) else None


def _calls(holder: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"name": call["name"], "arguments": call.get("arguments") or {}} for call in holder.get("toolCalls") or ()]


def _steps(recording: dict[str, Any]) -> list[Any]:
    """The turn's calls. Neighbours that one reply of the model asked for were made in parallel."""
    calls = _calls(recording)
    steps: list[Any] = []
    taken = 0
    for iteration in recording.get("iterations", ()):
        outputs = iteration["output"] if isinstance(iteration["output"], list) else [iteration["output"]]
        messages = [output for output in outputs if isinstance(output, dict)]
        asked = [call["name"] for message in messages for call in _calls(message)]
        asked = asked or [message.get("name") for message in messages if message["role"] == "function"]
        step = calls[taken : taken + len(asked)]
        if Counter(asked) != Counter(call["name"] for call in step):
            break
        steps += [step] if len(step) > 1 else step
        taken += len(step)
    return steps + calls[taken:]


def _flat(turn: Turn) -> list[dict[str, Any]]:
    return [
        {"name": call.name, "arguments": call.arguments if isinstance(call.arguments, dict) else {}}
        for call in turn.expected().tool_calls or ()
    ]


def _write_thread(thread: Thread) -> dict[str, Any]:
    traces = [_write_turn(turn, f"{thread.id}-{number}") for number, turn in enumerate(thread.turns, 1)]
    extras = [_turn_extras(turn, trace) for turn, trace in zip(thread.turns, traces, strict=True)]
    ours = thread.model_dump(mode="json", exclude_defaults=True, exclude={"id", "description", "turns", "ballerina"})
    if any(extras):
        if len({trace["id"] for trace in traces}) < len(traces):
            traces = [trace | {"id": f"{trace['id']}-{number}"} for number, trace in enumerate(traces, 1)]
        ours["turns"] = {trace["id"]: extra for trace, extra in zip(traces, extras, strict=True) if extra}
    own = {"id": thread.id, "description": thread.description, "traces": traces}
    return own | _without(thread.ballerina or {}, *own, _OURS) | ({_OURS: ours} if ours else {})


def _write_turn(turn: Turn, default_id: str) -> dict[str, Any]:
    blank = {"id": default_id, "userMessage": {}, "iterations": [], "output": {"role": "assistant", "content": None}}
    trace: dict[str, Any] = (
        blank | {"tools": [], "startTime": _NO_TIME, "endTime": _NO_TIME} | {**(turn.ballerina or {})}
    )
    asker = {"name": trace["userMessage"]["name"]} if trace["userMessage"].get("name") else {}
    trace["userMessage"] = {"role": "user", "content": turn.message} | asker
    if turn.answer != _answer(trace):
        trace["output"] = {"role": "assistant", "content": turn.answer}
    if canonical(calls := _flat(turn)) != canonical(_calls(trace)) or trace.get("toolCalls", []) is None:
        trace["toolCalls"] = calls
    return trace


def _turn_extras(turn: Turn, trace: dict[str, Any]) -> dict[str, Any]:
    extras = turn.model_dump(mode="json", exclude_defaults=True, exclude={"message", "answer", "ballerina"})
    if canonical(extras.setdefault("tool_calls", None)) == canonical(_steps(trace)):
        del extras["tool_calls"]
    return extras


def _object(value: Any, at: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Invalid(at, "Give a JSON object.")
    return value


def _without(mapping: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}
