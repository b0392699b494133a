"""Mask credentials before anything is stored."""

import re
from collections.abc import Callable, Iterable, Iterator

import stringzilla
from ahocorasick_rs import BytesAhoCorasick, MatchKind
from google.protobuf.message import Message
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

MASK = "[masked]"
TEXT_FIELDS = ("string_value", "message", "name")

Masker = Callable[[Message, bytes], bytes]

# Every byte received is searched for these, so the search is one vectorised pass. The patterns run only where it hits.
_HINTS = BytesAhoCorasick(
    [b"authorization", b"cookie", b"gen_ai.auth.", b"api-key", b"api_key", b"apikey", b"bearer "],
    matchkind=MatchKind.LeftmostFirst,
)
_LOWER_CASE = bytes(range(256)).lower()  # `bytes.lower` itself would take three times as long as the search
KEY_END = 200
_WINDOW = 256 * 1024  # each hit is an object, so a long text is searched a window at a time
_LONGEST_HINT = len(b"authorization")
_HEADER = r"(?:proxy[-_])?authorization|(?:set[-_])?cookie|(?:x[-_](?:goog[-_]|amp[-_])?)?api[-_]?key"
_SECRET_KEY = re.compile(
    rf"(?:^|\.)gen_ai\.auth\.|(?:^|(?:headers?|http|request|response|metadata)[._])(?:{_HEADER})(?:\.\d+)?$",
    re.IGNORECASE,
)

# Headers also turn up elsewhere: in tool arguments, curl commands, tracebacks. There the name alone proves
# nothing ("cookie": "oatmeal"), so the value must look like a credential too. Quotes may be escaped at any depth.
_QUOTE = r"""\\{0,8}["']"""
_SPACE = r"(?:\s|\\{1,8}[nrt]){0,24}"
_ASSIGNED = (
    rf"(?:(?:{_QUOTE})?[ ]?[:=]|{_QUOTE},(?:{_SPACE}{_QUOTE}value{_QUOTE}:)?){_SPACE}(?:\[{_SPACE})?(?:b?{_QUOTE})?"
)
_TOKEN = r"[\w.~+/=-]"
_OPAQUE = rf"(?={_TOKEN}{{0,64}}\d)(?={_TOKEN}{{0,64}}[a-z]){_TOKEN}{{20,}}"
_NO_PLAIN_WORD = r"(?-i:(?![A-Z]?[a-z]+\b))"
_COOKIE = rf"""[\w.-]{{1,128}}=(?:{_QUOTE}{_TOKEN}+{_QUOTE}|[^\s"'\\;]*)"""
_SECRET_IN_TEXT = re.compile(
    "|".join(
        (
            rf"authorization{_ASSIGNED}(bearer[ ]+{_TOKEN}+|(?:basic|token)[ ]+{_NO_PLAIN_WORD}{_TOKEN}+)",
            rf"(?<!\w)authorization{_ASSIGNED}((?:[a-z]{{2,16}}[ ]+)?{_OPAQUE})",
            rf"cookie{_ASSIGNED}({_COOKIE}(?:;[ ]?{_COOKIE})*)",
            rf"api[-_]?key{_ASSIGNED}({_OPAQUE})",
            rf"bearer[ ]+({_OPAQUE})",
        )
    ).encode(),
    re.IGNORECASE,
)


def masked(message: Message, encoded: bytes) -> bytes:
    """`encoded`, which is the bytes of `message`, with every credential masked."""
    if not _has_hint(encoded):
        return encoded
    _mask(message, "")
    return message.SerializeToString()


def _hints(data: bytes) -> list[tuple[int, int, int]]:
    return _HINTS.find_matches_as_indexes(stringzilla.translate(data, _LOWER_CASE))


def _hint_starts(data: bytes) -> Iterator[int]:
    for offset in range(0, len(data), _WINDOW):
        hits = _hints(data[offset : offset + _WINDOW + _LONGEST_HINT])
        yield from (offset + start for _, start, _ in hits if start < _WINDOW)


def _has_hint(data: bytes) -> bool:
    return bool(_hints(data)) if len(data) <= _WINDOW else next(_hint_starts(data), None) is not None


def _mask(message: Message, path: str) -> None:
    """`path` is the dotted keys that lead to the message."""
    if isinstance(message, KeyValue):
        path = f"{path}.{message.key}"[-KEY_END:] if path else message.key
        if _is_credential(path, message.value):
            mask_value(message.value)
            return
    for field, value in message.ListFields():
        if field.name in TEXT_FIELDS:
            setattr(message, field.name, _masked_text(value.encode()).decode())
        elif field.name == "bytes_value":
            setattr(message, field.name, _masked_text(value))
        elif field.message_type is not None:
            inner: Iterable[Message] = [value] if isinstance(value, Message) else value
            for item in inner:
                if _has_hint(item.SerializeToString()):
                    _mask(item, path)


def _is_credential(key: str, value: AnyValue) -> bool:
    if not (hints := _hints(name := key[-KEY_END:].encode())):
        return False
    text = (value.array_value.values or [value])[0].string_value
    assignment = name + b": " + text[:KEY_END].encode()
    return bool(_SECRET_KEY.search(key) or _SECRET_IN_TEXT.match(assignment, hints[-1][1]))


def _masked_text(text: bytes) -> bytes:
    kept = []
    position = 0
    for start in _hint_starts(text):
        if start >= position and (match := _SECRET_IN_TEXT.match(text, start)):
            kept.append(text[position : match.start(match.lastindex or 0)])
            position = match.end()
    return MASK.encode().join([*kept, text[position:]])


def mask_value(value: AnyValue) -> None:
    for item in value.array_value.values if value.HasField("array_value") else [value]:
        item.string_value = MASK
