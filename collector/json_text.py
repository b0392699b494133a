"""JSON as instrumentations really write it."""

import re
from itertools import islice
from typing import Any

from pydantic_core import from_json, to_json

_HALF_A_PAIR = re.compile(rb"\\ud(?:[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..\\ud)[c-f]..)", re.IGNORECASE)
_MOST_MENDED = 100_000  # with more, the document stays invalid


def mend_split_characters(document: bytes) -> bytes:
    """JavaScript cuts strings in the middle of an emoji. The half that is left becomes U+FFFD."""
    mended = bytearray(document)
    halves = _HALF_A_PAIR.finditer(document.replace(rb"\\", b"__"))  # an escaped backslash opens no escape
    for half in islice(halves, _MOST_MENDED):
        mended[half.start() : half.end()] = rb"\ufffd"
    return bytes(mended)


def parse_json(text: str) -> Any:
    """Raises ValueError unless `text` is JSON, at most 200 levels deep. Python's NaN and Infinity are accepted."""
    try:
        return from_json(text)
    except ValueError:
        if "\\ud" not in text:
            raise
    return from_json(mend_split_characters(text.encode()))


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
