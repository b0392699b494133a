"""What a provider's HTTP error says, in whichever vendor's format."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import msgspec

LONGEST_WAIT_SECONDS = 3600.0
_SEARCHED_CHARACTERS = 2000


@dataclass(frozen=True, slots=True)
class Refusal:
    status: int
    message: str
    codes: frozenset[str]  # in lower case
    retry_after: float | None

    def says(self, phrases: str, prompt: str) -> bool:
        """Errors can quote the prompt. Words that it also holds count only where they open the provider's message."""
        asked = prompt.lower()
        return any(
            found[0] not in asked or (found.start() == 0 and not asked.lstrip().startswith(found[0]))
            for found in re.finditer(phrases, self.message[:_SEARCHED_CHARACTERS].lower())
        )


def read_refusal(status: int, headers: Mapping[str, str], body: str, now: datetime) -> Refusal:
    document = json_object(body)
    error = document.get("error", document)
    error = error if isinstance(error, dict) else {"message": error}
    details = error.get("details")
    parts = [error, *(part for part in (details if isinstance(details, list) else []) if isinstance(part, dict))]
    codes = [part.get(field) for part in parts for field in ("code", "type", "status", "reason")]
    message = error.get("message") or error.get("Message")
    waits = (min(wait, LONGEST_WAIT_SECONDS) for wait in _waits(headers, parts, now) if wait >= 0)
    return Refusal(
        status,
        message if isinstance(message, str) else body,
        frozenset(code.lower() for code in codes if isinstance(code, str)),
        next(waits, None),
    )


def json_object(text: str | bytes) -> dict[str, Any]:
    """Empty if the text is anything else."""
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (ValueError, RecursionError):
        return {}


def _waits(headers: Mapping[str, str], parts: list[dict[str, Any]], now: datetime) -> Iterator[float]:
    with suppress(ValueError):
        yield float(headers.get("retry-after-ms", "")) / 1000
    with suppress(ValueError):
        yield float(headers.get("retry-after", ""))
    with suppress(ValueError, OverflowError):
        until = parsedate_to_datetime(headers.get("retry-after", ""))
        yield max(0.0, (until.replace(tzinfo=until.tzinfo or UTC) - now).total_seconds())
    for part in parts:
        with suppress(ValueError):
            yield float(str(part.get("retryDelay")).removesuffix("s"))
