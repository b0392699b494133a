"""A tag is a field and a value that a trace can be found by, hashed to one integer."""

from functools import lru_cache
from hashlib import blake2b

SAMPLE_RANGE = 1_000_000


def _hashed(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), signed=True)


@lru_cache(maxsize=8192)
def tag(field: str, value: str) -> int:
    return _hashed(f"{len(field)}:{field}{value}")


def attribute_tag(name: str, value: str | float | bool) -> int:
    return tag(f"attr.{name}", str(value).lower() if isinstance(value, bool) else str(value))


def conversation_key(service: str, environment: str | None, session_id: str | None) -> int | None:
    return None if session_id is None else _hashed(f"{service}\0{environment or ''}\0{session_id}")


def sample_position(identity: str) -> int:
    """Where a conversation or trace falls in [0, SAMPLE_RANGE). A rate r keeps those below r times the range."""
    return _hashed(identity) % SAMPLE_RANGE
