"""Mask credentials before anything is stored."""

import re
from collections.abc import Iterable

from google.protobuf.message import Message
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

MASK = "[masked]"

_KEY_END = 200
_HINTS = (b"authorization", b"cookie", b"gen_ai.auth.", b"api-key", b"api_key")
_HEADER = r"(?:proxy[-_])?authorization|(?:set[-_])?cookie|(?:x[-_](?:goog[-_]|amp[-_])?)?api[-_]key"
_SECRET_KEY = re.compile(
    rf"(?:^|\.)gen_ai\.auth\.|(?:^|(?:headers?|http|request|response|metadata)[._])(?:{_HEADER})$", re.IGNORECASE
)

# Headers also turn up elsewhere: in tool arguments, curl commands, tracebacks. There the name alone proves
# nothing ("cookie": "oatmeal"), so the value must look like a credential too. Quotes may be escaped at any depth.
_ASSIGNED = r"""\\{0,8}["']?[ ]?[:=,][ ]?\[?b?\\{0,8}["']?"""
_TOKEN = r"[\w.~+/=:-]"
_OPAQUE = rf"(?={_TOKEN}{{0,64}}\d){_TOKEN}{{20,}}"
_COOKIE_PAIR = r"""[\w.-]{1,128}=[^\s"'\\;]*"""
_SECRET_IN_TEXT = re.compile(
    rf"(?P<auth>authorization{_ASSIGNED})"
    rf"(?:bearer[ ]{_TOKEN}+|(?:basic|token|key|apikey|negotiate)[ ](?-i:(?![A-Z]?[a-z]+\b)){_TOKEN}+|{_OPAQUE})"
    rf"|(?P<cookie>cookie{_ASSIGNED}){_COOKIE_PAIR}(?:;[ ]?{_COOKIE_PAIR})*"
    rf"|(?P<key>api[-_]key{_ASSIGNED}){_OPAQUE}",
    re.IGNORECASE,
)


def may_hold_credentials(encoded: bytes) -> bool:
    """A quick look at the raw bytes, which spares most records the walk through their attributes."""
    lowered = encoded.lower()
    return any(hint in lowered for hint in _HINTS)


def mask_credentials(message: Message, path: str = "") -> None:
    """Mask, in place, every credential in an OTLP message. `path` is the dotted keys that lead to the message."""
    if isinstance(message, KeyValue):
        path = f"{path}.{message.key}"[-_KEY_END:] if path else message.key
        named = f"{path[-_KEY_END:]}: {message.value.string_value[:_KEY_END]}"
        if _SECRET_KEY.search(path) or _starts_in_name(_SECRET_IN_TEXT.search(named), len(path[-_KEY_END:])):
            _mask_value(message.value)
            return
    for field, value in message.ListFields():
        if field.name in ("string_value", "message"):
            if may_hold_credentials(value.encode()):
                setattr(message, field.name, _SECRET_IN_TEXT.sub(_keep_name, value))
        elif field.message_type is not None:
            inner: Iterable[Message] = [value] if isinstance(value, Message) else value
            for item in inner:
                mask_credentials(item, path)


def _starts_in_name(match: re.Match[str] | None, name_length: int) -> bool:
    return match is not None and match.start() < name_length


def _keep_name(match: re.Match[str]) -> str:
    return (match["auth"] or match["cookie"] or match["key"]) + MASK


def _mask_value(value: AnyValue) -> None:
    if value.HasField("array_value"):
        for item in value.array_value.values:
            item.string_value = MASK
    else:
        value.string_value = MASK
