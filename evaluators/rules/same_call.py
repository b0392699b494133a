"""When two tool calls are the same: the order of keys is ignored, and 1 equals 1.0 but neither "1" nor true."""

import json
from typing import Any, NamedTuple


class CallKey(NamedTuple):
    name: str
    arguments: str


def call_key(name: str, arguments: Any) -> CallKey:
    """Keys are equal for the same call. Arguments of None compare as JSON's null, so deal with unknown ones first."""
    return CallKey(name, canonical(arguments))


def canonical(value: Any) -> str:
    """JSON text that is equal for equal values."""
    return json.dumps(_normalized(value), sort_keys=True, ensure_ascii=False, default=str)


def _normalized(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _normalized(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_normalized(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
