"""Wrap encoded records as an export of their own.

Protobuf could do this, but would copy each record three times. And for every 10,000 blocks that its messages free,
it hands all spare memory back to the system, so that the next requests wait for fresh pages.
"""

from functools import lru_cache
from typing import Any

_HEAD, _ITEMS, _SCHEMA_URL = 1, 2, 3  # the fields of a resource's part, and of a scope's


def enclose(resource: Any, scope: Any, records: list[bytes]) -> bytes:
    """An export of just these records, under the resource and scope of an `Envelope`."""
    parts = _head(scope.scope, scope.schema_url)
    for record in records:
        parts += _opening(_ITEMS, len(record)), record
    size = sum(map(len, parts))
    outer = [*_head(resource.resource, resource.schema_url), _opening(_ITEMS, size)]
    return b"".join([_opening(_HEAD, sum(map(len, outer)) + size), *outer, *parts])


def _head(encoded: bytes, schema_url: str) -> list[bytes]:
    parts = [_opening(_HEAD, len(encoded)), encoded] if encoded else []
    if url := schema_url.encode():
        parts += _opening(_SCHEMA_URL, len(url)), url
    return parts


@lru_cache(maxsize=16_384)
def _opening(field: int, length: int) -> bytes:
    """A field's tag, and its length as a varint."""
    opening = [field << 3 | 2]
    while length > 0x7F:
        opening.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*opening, length])
