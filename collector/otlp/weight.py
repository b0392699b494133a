"""What an export counts for against the size limits: its size, or more if it is made of tiny values.

A value can be two bytes long, and takes fifty or more once it is parsed. So values are estimated before any parsing,
from the bytes that must open them. Text can hold the same bytes, so the estimate errs upward.
"""

import random

from tracegrade.collector.otlp.signals import MEBIBYTE, TooLarge

_TINY_VALUE_BYTES = 16
_LIST_ITEM_BYTES = 8
_JSON_CONTAINER_BYTES = 24

_REPEATED_TAGS = b"\x0a\x12\x1a\x22\x32\x4a\x5a\x6a"
_TINY_LENGTHS = range(9)
# Without its top bit, since a varint may be padded. A padded tag is then followed by what looks like a length of 0.
_ROLES = bytes(
    ord("T" if (byte & 0x7F) in _REPEATED_TAGS else "L" if (byte & 0x7F) in _TINY_LENGTHS else ".")
    for byte in range(256)
)
_LIST_ITEM_TAG = b"\x0a"
_WINDOW = 512
_STRIDE = 32 * _WINDOW


def protobuf_weight(encoded: bytes) -> int:
    tiny_values = encoded.translate(_ROLES).count(b"TL")
    return max(len(encoded), tiny_values * _TINY_VALUE_BYTES + encoded.count(_LIST_ITEM_TAG) * _LIST_ITEM_BYTES)


def json_weight(body: bytes) -> int:
    return max(len(body), (body.count(b"{") + body.count(b"[")) * _JSON_CONTAINER_BYTES)


def check_weight(weight: int, limit: int) -> None:
    if weight > limit:
        raise TooLarge(
            f"The request holds so many tiny values that it counts as {weight / MEBIBYTE:,.0f} MiB, and the limit is "
            f"{limit / MEBIBYTE:g} MiB. Export smaller batches, or raise TRACEGRADE_MAX_REQUEST_MIB."
        )


def is_dense(body: bytes) -> bool:
    """Whether protobuf is worth weighing. Ordinary exports pay only for a sample, which no sender can foresee."""
    if len(body) > _STRIDE:
        body = b"".join(body[at : at + _WINDOW] for at in range(random.randrange(_STRIDE), len(body), _STRIDE))
    return protobuf_weight(body) > len(body)
