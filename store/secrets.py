"""Keep secrets out of what other programs say, which may be stored and shown."""

import os
import re
from collections.abc import Iterable

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL")
_SCHEME = re.compile(r"^(bearer|basic|token) ", re.IGNORECASE)
_SHORTEST = 6
_SHORTEST_AMBIENT = 12


class Scrubber:
    """Masks the given secrets, and those that this process's environment seems to hold."""

    def __init__(self, own: Iterable[str] = ()) -> None:
        secrets = {form for value in own for form in (value, _SCHEME.sub("", value)) if len(form) >= _SHORTEST}
        secrets |= {
            value for name, value in os.environ.items() if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_AMBIENT
        }
        self._secrets = sorted(secrets, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[masked]")
        return text.encode(errors="replace").decode()  # half of an emoji could not be stored
