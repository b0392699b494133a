"""JSON as instrumentations really write it."""

import re
from typing import Any

from pydantic_core import from_json, to_json

_HALF_A_PAIR = re.compile(rb"\\ud(?:[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..\\ud)[c-f]..)", re.IGNORECASE)
_BACKSLASH = b"\0\0"  # stands for an escaped one, which opens no escape. JSON has no NUL of its own


def mend_split_characters(document: bytes) -> bytes:
    """JavaScript cuts strings in the middle of an emoji. The half that is left becomes U+FFFD."""
    if b"\0" in document:
        return document
    return _HALF_A_PAIR.sub(rb"\\ufffd", document.replace(rb"\\", _BACKSLASH)).replace(_BACKSLASH, rb"\\")


def parse_json(text: str) -> Any:
    """Raises ValueError unless `text` is JSON, at most 200 levels deep. Python's NaN and Infinity are accepted."""
    return from_json(mend_split_characters(text.encode()) if "\\ud" in text else text)


def json_or_text(value: Any) -> Any:
    """The value that a JSON string spells. Any other value is returned as it is."""
    if not isinstance(value, str):
        return value
    try:
        return parse_json(value)
    except ValueError:
        return value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value).decode()
