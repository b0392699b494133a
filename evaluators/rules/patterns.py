"""Users' regular expressions. RE2 matches in linear time, whatever the pattern."""

from collections.abc import Callable
from typing import Annotated

import re2
from pydantic import AfterValidator, StringConstraints

from tracegrade.evaluators.rules.wording import brief

_MAX_BYTES = 2 << 20  # for each pattern's program and its cache of states


def searcher(pattern: str, case_sensitive: bool) -> Callable[[bytes], object]:
    """A function that gives None unless the pattern is found in some UTF-8 text."""
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.case_sensitive = case_sensitive
    options.max_mem = _MAX_BYTES
    try:
        search: Callable[[bytes], object] = re2.compile(pattern.encode(), options).search
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(
            f"RE2 cannot compile /{brief(pattern)}/: {brief(cause)}. It has no lookaround or backreferences."
        ) from None
    return search


def _compilable(pattern: str) -> str:
    searcher(pattern, case_sensitive=False)  # the larger of the two programs
    return pattern


Pattern = Annotated[str, StringConstraints(min_length=1, max_length=1000), AfterValidator(_compilable)]
