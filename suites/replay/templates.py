"""Fill a request or a command with a turn's values. A value is put in once, and is never itself read as a template."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from tracegrade.collector.json_text import as_text

THREAD_NAMES = ("session_id", "thread", "trial")
TURN_NAMES = (*THREAD_NAMES, "message", "messages")

_BRACED = re.compile(r"(?<!\$)\{(\w+)\}")


def fill(template: Any, values: Mapping[str, Any], text_of: Callable[[Any], str] = as_text) -> Any:
    """A text that is nothing but `{messages}` becomes the list itself. Other names in braces stay as they are."""
    if isinstance(template, dict):
        return {key: fill(each, values, text_of) for key, each in template.items()}
    if isinstance(template, list):
        return [fill(each, values, text_of) for each in template]
    if template == "{messages}":
        return values["messages"]
    if not isinstance(template, str):
        return template
    return _BRACED.sub(lambda match: text_of(values[match[1]]) if match[1] in values else match[0], template)


def names_in(template: Any) -> Iterator[str]:
    if isinstance(template, dict | list):
        for each in template.values() if isinstance(template, dict) else template:
            yield from names_in(each)
    elif isinstance(template, str):
        yield from _BRACED.findall(template)


def require_known(template: Any, names: Collection[str]) -> None:
    """Refuses a placeholder that has no value here, and whatever looks like a misspelling of one."""
    for name in names_in(template):
        if name not in names and get_close_matches(name.lower(), TURN_NAMES, cutoff=0.8):
            known = ", ".join(f"{{{each}}}" for each in names) or "none"
            raise ValueError(f"{{{name}}} cannot be filled in here. The placeholders are: {known}")
