"""Evalsets as JSON, Ballerina's or our own, and the line on which a field of one stands."""

import json
import re
from typing import Any, NoReturn

from tracegrade.store.errors import Invalid
from tracegrade.suites.evalsets.ballerina import from_ballerina, is_ballerina
from tracegrade.suites.evalsets.model import Evalset
from tracegrade.suites.evalsets.typed import LineError, evalset_from

_BETWEEN_VALUES = re.compile(r"[\s,:]*")


def evalset_from_document(document: Any, default_name: str | None = None) -> Evalset:
    return (from_ballerina if is_ballerina(document) else evalset_from)(document, default_name)


def evalset_from_json(text: str, default_name: str) -> Evalset:
    try:
        document = json.loads(text, object_pairs_hook=_object, parse_constant=_refuse_constant)
    except json.JSONDecodeError as error:
        raise LineError(error.lineno, f"This is not JSON: {error.msg}, column {error.colno}.") from None
    except ValueError as error:
        raise LineError(1, str(error)) from None
    except RecursionError:
        raise LineError(1, "This is nested too deeply.") from None
    try:
        return evalset_from_document(document, default_name)
    except Invalid as invalid:
        raise LineError(_line_of(invalid.field, text), str(invalid)) from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"An object has the key {key[:100]!a} twice. Keep one.")
        found[key] = value
    return found


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"JSON has no {word}. Put it in quotes.")


def _line_of(field: str, text: str) -> int:
    """Of a field such as `threads[0].id`, or of the nearest thing around it."""
    position = _next_value(text, 0)
    for step in re.findall(r"[^.\[\]]+", field):
        if (inner := _member(text, position, step)) is None:
            break
        position = inner
    return text.count("\n", 0, position) + 1


def _member(text: str, start: int, step: str) -> int | None:
    if text[start] not in "[{":
        return None
    decode = json.JSONDecoder().raw_decode
    position, index = _next_value(text, start + 1), 0
    while text[position] not in "]}":
        key = str(index)
        if text[start] == "{":
            key, end = decode(text, position)
            position = _next_value(text, end)
        if key == step:
            return position
        position, index = _next_value(text, decode(text, position)[1]), index + 1
    return None


def _next_value(text: str, position: int) -> int:
    gap = _BETWEEN_VALUES.match(text, position)
    return gap.end() if gap else position
