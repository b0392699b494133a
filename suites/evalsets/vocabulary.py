"""What people call the fields of a case, and the names and ids that we give where they give none."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b

from tracegrade.monitors.fields import field_path
from tracegrade.store.errors import Invalid

COMMANDS = ("setup", "verify", "teardown")
NO_COMMANDS = "An evalset never holds a command. `setup`, `verify` and `teardown` belong in the suite file."

_SYNONYMS = {
    "message": "question input query prompt user user_message user_input",
    "answer": "expected expected_answer expected_output expected_response output response reference ground_truth",
    "tool_calls": "calls tools tool tool_call expected_calls expected_tools expected_tool expected_tool_calls",
    "arguments": "args",
    "tags": "tag",
    "threads": "cases",
}
FIELD_OF = {word: field for field, words in _SYNONYMS.items() for word in (field, *words.split())}


@lru_cache(maxsize=256)
def field_named(heading: str) -> str:
    """`Expected Answer`, `expectedAnswer` and `expected` are all `answer`."""
    word = "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower()))
    return FIELD_OF.get(word, word)


def refuse_commands(keys: Iterable[str], at: str) -> None:
    for key in keys:
        if key in COMMANDS:
            raise Invalid(field_path((at, key)), NO_COMMANDS)


def tags_in(text: str) -> list[str]:
    return [tag for part in re.split("[,;]", text) if (tag := part.strip())]


def as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text).lstrip("._-")[:128] or "evalset"


def id_from(messages: list[str]) -> str:
    """It depends on nothing but what the user says, so it survives new neighbours and a corrected answer."""
    said = [" ".join(unicodedata.normalize("NFKD", message).split()) for message in messages]
    words = re.findall(r"[a-z0-9]{1,12}", "".join(said[:1])[:200].encode("ascii", "ignore").decode().lower())[:5]
    return "-".join([*words, blake2b("\0".join(said).encode(), digest_size=4).hexdigest()])
