"""The short form that people type, in YAML or JSON. Our own JSON is the same form with nothing left out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from tracegrade.evaluators.suggestions import choices
from tracegrade.monitors.fields import field_path, validated
from tracegrade.store.errors import Invalid
from tracegrade.store.yaml_files import Location
from tracegrade.suites.evalsets.model import MAX_THREADS, TOO_MANY_THREADS, Call, Evalset, Thread, Turn
from tracegrade.suites.evalsets.typed_calls import call_in, calls_in, is_bare_name
from tracegrade.suites.evalsets.vocabulary import FIELD_OF, field_named, id_from, refuse_commands, tags_in

_FREE_FORM = {"arguments", "params", "ballerina"}
_NOT_TEXT = {"reviewed", "max_latency_ms", "max_tokens", "max_iterations", "sampling_rate"}
_THREAD_FIELDS = frozenset(Thread.model_fields)
_TURN_FIELDS = frozenset(Turn.model_fields)


class LineError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def interpret_scalar(location: Location, written: str, value: Any) -> Any:
    """For `read_yaml`, on the scalars of threads wherever in a file they are: `answer: 42` is text."""
    if value is None or isinstance(value, str):
        return value
    fields = [field_named(step) for step in location if isinstance(step, str)]
    return written if _FREE_FORM.isdisjoint(fields) and _NOT_TEXT.isdisjoint(fields[-1:]) else value


def evalset_from(value: Any, default_name: str | None) -> Evalset:
    if isinstance(value, list):
        return validated(Evalset, {"name": default_name, "threads": threads_from(value, "")})
    if not isinstance(value, dict):
        raise Invalid("threads", "Give a list of cases, or a mapping with `name` and `threads`.")
    anchors_left_out = {key: each for key, each in value.items() if not key.startswith("x-")}
    fields = _fields(anchors_left_out, frozenset(Evalset.model_fields), "")
    fields["threads"] = threads_from(fields.get("threads", []), _key_of("threads", value))
    return validated(Evalset, ({"name": default_name} if default_name else {}) | fields)


def threads_from(value: Any, at: str) -> list[Thread]:
    cases = _listed(value, at, "cases")
    if len(cases) > MAX_THREADS:
        raise Invalid(at or "threads", TOO_MANY_THREADS)
    made_ids: Counter[str] = Counter()
    threads = [thread_from(case, f"{at}[{index}]", made_ids) for index, case in enumerate(cases)]
    require_distinct_ids(threads, at)
    return threads


def require_distinct_ids(threads: Sequence[Thread], at: str) -> None:
    seen = set()
    for index, thread in enumerate(threads):
        if thread.id in seen:
            raise Invalid(f"{at}[{index}].id", f"An earlier thread has the id '{thread.id}'. Give each its own.")
        seen.add(thread.id)


def thread_from(value: Any, at: str, made_ids: Counter[str] | None = None) -> Thread:
    """`made_ids` tells apart the cases of one list that have no id and say the same."""
    fields = _fields(value := _as_mapping(value, at), _THREAD_FIELDS | _TURN_FIELDS, at)
    of_turn = {_key_of(field, value): fields.pop(field) for field in list(fields) if field not in _THREAD_FIELDS}
    if "turns" not in fields:
        turns = [turn_from(of_turn, at)]
    elif of_turn:
        raise Invalid(field_path((at, next(iter(of_turn)))), "Move this into one of the `turns`.")
    else:
        inner = field_path((at, "turns"))
        turns = [turn_from(turn, f"{inner}[{n}]") for n, turn in enumerate(_listed(fields["turns"], inner, "turns"))]
    if "id" not in fields:
        made_ids = Counter() if made_ids is None else made_ids
        made_ids[made := id_from([turn.message for turn in turns])] += 1
        fields["id"] = made if made_ids[made] == 1 else f"{made}-{made_ids[made]}"
    if isinstance(fields.get("tags"), str):
        fields["tags"] = tags_in(fields["tags"])
    return validated(Thread, fields | {"turns": turns}, at)


def turn_from(value: Any, at: str) -> Turn:
    if isinstance(value, Turn):
        return value
    fields = _fields(value := _as_mapping(value, at), _TURN_FIELDS, at)
    if "tool_calls" in fields:
        fields["tool_calls"] = _steps(fields["tool_calls"], field_path((at, _key_of("tool_calls", value))))
    if isinstance(fields.get("prohibited"), str):
        fields["prohibited"] = [fields["prohibited"]]
    return validated(Turn, fields, at)


def short_form(evalset: Evalset) -> dict[str, Any]:
    """Without defaults, and without what is kept only for Ballerina."""
    threads = []
    for thread in evalset.threads:
        fields = thread.model_dump(mode="json", exclude_defaults=True, exclude={"turns", "ballerina"})
        turns = [_short_turn(turn) for turn in thread.turns]
        threads.append(fields | (turns[0] if len(turns) == 1 and "evaluators" not in turns[0] else {"turns": turns}))
    return evalset.model_dump(exclude_defaults=True, include={"name", "description"}) | {"threads": threads}


def _short_turn(turn: Turn) -> dict[str, Any]:
    def short(call: Any) -> Any:
        if isinstance(call, list):
            return [short(each) for each in call]
        return call["name"] if "arguments" not in call and is_bare_name(call["name"]) else call

    fields = turn.model_dump(mode="json", exclude_defaults=True, exclude={"ballerina"})
    return fields | ({"tool_calls": short(fields["tool_calls"])} if "tool_calls" in fields else {})


def _steps(value: Any, at: str) -> list[Call | list[Call]] | None:
    try:
        if isinstance(value, str):
            value = calls_in(value) if value.strip() else None
    except ValueError as error:
        raise Invalid(at, str(error)) from None
    if value is None:
        return None
    return [
        [_call(call, f"{at}[{index}][{n}]") for n, call in enumerate(step)]
        if isinstance(step, list)
        else _call(step, f"{at}[{index}]")
        for index, step in enumerate(value if isinstance(value, list) else [value])
    ]


def _call(value: Any, at: str) -> Call:
    if isinstance(value, dict):
        return validated(Call, _fields(value, frozenset(("name", "arguments")), at), at)
    if not isinstance(value, str):
        raise Invalid(at, "A call is a tool's name, or a mapping with `name` and `arguments`. For no calls, give [].")
    try:
        return validated(Call, call_in(value), at)
    except ValueError as error:
        raise Invalid(at, str(error)) from None


def _fields(mapping: Mapping[str, Any], known: frozenset[str], at: str) -> dict[str, Any]:
    """By our own names, and without those that are null."""
    fields: dict[str, Any] = {}
    for key, value in mapping.items():
        field = key if key in known else field_named(key)
        if field not in known:
            refuse_commands([field], at)
            shown = key[:100].encode(errors="replace").decode()
            close = choices(field[:100], known | {word for word, meant in FIELD_OF.items() if meant in known})
            mend = close if close.startswith("Did") else choices("", known - {"ballerina"})
            raise Invalid(field_path((at, shown)), f"There is no such field. {mend}")
        if field in fields:
            raise Invalid(field_path((at, _key_of(field, mapping))), f"Two fields here mean `{field}`. Keep one.")
        fields[field] = value
    if isinstance(kept := fields.get("ballerina"), dict):
        refuse_commands(kept, field_path((at, "ballerina")))
    return {field: value for field, value in fields.items() if value is not None}


def _key_of(field: str, mapping: Mapping[str, Any]) -> str:
    return next((key for key in mapping if field_named(key) == field), field)


def _as_mapping(value: Any, at: str) -> Mapping[str, Any]:
    if isinstance(value, str):
        return {"message": value}
    if not isinstance(value, dict):
        raise Invalid(at, "Give what the user says, or a mapping with `message`.")
    return value


def _listed(value: Any, at: str, what: str) -> list[Any]:
    if not isinstance(value, list):
        raise Invalid(at, f"Give a list of {what}.")
    return value
