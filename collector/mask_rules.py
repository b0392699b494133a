"""The keys and patterns that an operator adds to the masking of credentials."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import re2
from google.protobuf.message import Message
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from pydantic_core import from_json

from tracegrade.collector.json_text import mend_split_characters
from tracegrade.collector.masking import KEY_END, MASK, TEXT_FIELDS, mask_value, masked

_MASK = MASK.encode()
_QUOTED_MASK = json.dumps(MASK).encode()
_MAX_JSON_IN_JSON = 8
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_JSON_TOKEN = re.compile(rb"(%b)(\s*+:)?|-?\d[\d.eE+-]*+" % _STRING)
_JSON_VALUE = re.compile(rb"\s*+(%b|[\w.+-]++|[\[{])" % _STRING)
_NAMED_VALUE = re.compile(rb'\s*+,\s*+"value"\s*+:')  # as in {"name": "password", "value": "..."}
_BRACKET = re.compile(rb"""%b?|'(?:[^'\\]++|\\.)*+'?|([\[{(])|([\]})])""" % _STRING, re.DOTALL)
_LOOSE_VALUE = re.compile(
    rb"""b?"((?:[^"\\]++|\\.)*+)|b?'((?:[^'\\]++|\\.)*+)|(?P<quote>\\++["'])(.*?)(?:(?<!\\)(?P=quote)|\Z)"""
    rb"""|([\[{(])|((?:(?:bearer|basic|token) +)?[^\s,;&"'\\\]})]++)""",
    re.DOTALL | re.IGNORECASE,
)
_ANCHOR = re.compile(r"(?<!\[)\^|\\\[\^|\$|\\[Az]")

Edit = tuple[int, int, bytes]


def compiled(pattern: str) -> Any:
    """Raises ValueError with the cause."""
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        program = re2.compile(pattern.encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(f"RE2 cannot compile /{pattern}/: {cause}. It has no lookaround or backreferences") from None
    if program.search(b""):
        raise ValueError(f"/{pattern}/ matches empty text. Use + in place of *")
    return program


class MaskRules:
    def __init__(self, keys: Sequence[str], patterns: Sequence[str]) -> None:
        self._patterns = [compiled(pattern) for pattern in patterns]
        self._is_anchored = any(map(_ANCHOR.search, patterns))
        names = "|".join(r"[\w.-]*".join(map(re2.escape, key.split("*"))) for key in keys)
        whole = compiled(rf"(?i)(?:^|\.)(?:{names})(?:\.\d+)?$") if keys else None
        self._is_key = lru_cache(4096)(lambda name: bool(whole and whole.search(name)))
        assigned = rf"""(?i)(?:^|[^\w-]|\\[nrt])(?:{names})(?:\\*["'])?(?:\s*[:=][ \t]*|,\s*["']value["']\s*:\s*)"""
        self._assignment = compiled(assigned) if keys else None
        self._clues = [*self._patterns, *([compiled(f"(?i)(?:{names}).")] if keys else [])]

    def masked(self, message: Message, encoded: bytes) -> bytes:
        """As `masking.masked`, and by these rules as well."""
        encoded = masked(message, encoded)
        return message.SerializeToString() if self._mask(message, "") else encoded

    def _mask(self, message: Message, path: str) -> bool:
        """Returns whether anything changed."""
        if isinstance(message, KeyValue):
            path = f"{path}.{message.key}"[-KEY_END:] if path else message.key[-KEY_END:]
            if self._is_key(path.encode()):
                mask_value(message.value)
                return True
            message = message.value
        changed = False
        for field, value in message.ListFields():
            if field.name in TEXT_FIELDS or field.name == "bytes_value":
                text = value if isinstance(value, bytes) else value.encode()
                if (new := self._text(text)) != text:
                    setattr(message, field.name, new if isinstance(value, bytes) else new.decode(errors="replace"))
                    changed = True
            elif field.name == "int_value" and isinstance(message, AnyValue) and self._matches(b"%d" % value):
                mask_value(message)
                changed = True
            elif field.message_type is not None:
                for item in [value] if isinstance(value, Message) else value:
                    changed |= self._mask(item, path)
        return changed

    def _matches(self, text: bytes) -> bool:
        return any(pattern.search(text) for pattern in self._patterns)

    def _text(self, text: bytes, depth: int = 0) -> bytes:
        # Where the text as it stands has no clue, only an escape can hide one, or an anchor that fits a part of it.
        has_clue = self._is_anchored or any(clue.search(text) for clue in self._clues)
        if (has_clue or b"\\" in text) and depth < _MAX_JSON_IN_JSON and _is_json(text):
            return _edited(text, self._json_edits(text, has_clue, depth))
        return _edited(text, sorted(self._plain_edits(text))) if has_clue else text

    def _json_edits(self, text: bytes, has_clue: bool, depth: int) -> Iterator[Edit]:
        """Each replaces a whole value or name with a string, so the text stays JSON."""
        position = 0
        while token := _JSON_TOKEN.search(text, position):
            position = token.end()
            if not (string := token[1]):
                if has_clue and self._matches(token[0]):
                    yield *token.span(), _QUOTED_MASK
            elif has_clue or b"\\" in string:
                inner = from_json(mend_split_characters(string)).encode() if b"\\" in string else string[1:-1]
                if (new := self._text(inner, depth + 1)) != inner:
                    yield *token.span(1), json.dumps(new.decode(errors="replace"), ensure_ascii=False).encode()
                lead = token if token[2] else _NAMED_VALUE.match(text, position)
                if lead and self._is_key(inner[-KEY_END:]) and (value := _JSON_VALUE.match(text, lead.end())):
                    position = _end_of_brackets(text, value.start(1)) if value[1] in b"[{" else value.end()
                    yield value.start(1), position, _QUOTED_MASK

    def _plain_edits(self, text: bytes) -> Iterator[Edit]:
        for pattern in self._patterns:
            yield from ((start, end, _MASK) for start, end in (m.span() for m in pattern.finditer(text)) if end > start)
        position = 0
        while self._assignment and (name := self._assignment.search(text, position)):
            position = name.end()
            if value := _LOOSE_VALUE.match(text, position):
                start, position = value.span(value.lastindex or 0)
                position = _end_of_brackets(text, start) if value[5] else position
                yield start, position, _MASK


def _is_json(text: bytes) -> bool:
    if not text.lstrip().startswith((b"{", b"[", b'"')):
        return False
    try:
        from_json(mend_split_characters(text))
    except ValueError:
        return False
    return True


def _end_of_brackets(text: bytes, start: int) -> int:
    depth = 0
    for token in _BRACKET.finditer(text, start):
        depth += bool(token[1]) - bool(token[2])
        if not depth:
            return token.end()
    return len(text)


def _edited(text: bytes, edits: Iterable[Edit]) -> bytes:
    """The edits are in order. Those that overlap become one."""
    pieces: list[bytes] = []
    position = 0
    for start, end, new in edits:
        if start >= position:
            pieces += text[position:start], new
        position = max(position, end)
    return b"".join([*pieces, text[position:]])
