"""Rules that compare the answer with the expected one."""

import json
import unicodedata
from itertools import zip_longest

from pydantic import Field

from tracegrade.evaluators.evaluator import Rule
from tracegrade.evaluators.outcomes import Score, Skip
from tracegrade.evaluators.rules.answers import answers
from tracegrade.evaluators.rules.wording import NOTHING_EXPECTED, brief
from tracegrade.evaluators.targets import Target

_CASE_SENSITIVE = "Whether upper and lower case differ."
_CONTEXT = 30  # characters shown on each side of the first difference


class _Match(Rule):
    levels = ("trace", "agent")

    expected: str | None = Field(None, max_length=100_000, description="If absent, the test case's answer.")

    def needs_case(self) -> tuple[str, str] | None:
        return ("expected", "Give the text to compare the answer with.") if self.expected is None else None

    def _expected(self, target: Target) -> str | None:
        return target.expected.answer if self.expected is None and target.expected else self.expected


class ExactMatch(_Match):
    """Whether the answer is the expected text."""

    id = "exact_match"

    case_sensitive: bool = Field(True, description=_CASE_SENSITIVE)
    strip_whitespace: bool = Field(True, description="Ignore white space at the start and the end.")

    def evaluate(self, target: Target) -> Score | Skip:
        if (expected := self._expected(target)) is None:
            return NOTHING_EXPECTED
        (answer,) = answers(target)
        wanted, given = (
            _comparable(text.strip() if self.strip_whitespace else text, self.case_sensitive)
            for text in (expected, answer.text)
        )
        # The last character of a cut answer may be half of a line break, or a letter without its accent.
        if answer.doubt and wanted.startswith(given[:-1]):
            return answer.doubt
        if given == wanted:
            return Score(1.0, True, "The answer is the expected text.")
        place = next(index for index, (one, other) in enumerate(zip_longest(wanted, given)) if one != other)
        found = f"expected {_around(wanted, place)}, got {_around(given, place)}"
        return Score(0.0, False, f"The answer differs at character {place + 1:,}: {found}.")


class ContainsMatch(_Match):
    """Whether the answer holds the expected text."""

    id = "contains_match"

    case_sensitive: bool = Field(False, description=_CASE_SENSITIVE)

    def needs_case(self) -> tuple[str, str] | None:
        return None if (self.expected or "").strip() else ("expected", "Give the text that the answer must hold.")

    def evaluate(self, target: Target) -> Score | Skip:
        if not (expected := (self._expected(target) or "").strip()):
            return NOTHING_EXPECTED
        (answer,) = answers(target)
        if _comparable(expected, self.case_sensitive) in _comparable(answer.text, self.case_sensitive):
            return Score(1.0, True, f"The answer holds {brief(_quoted(expected))}.")
        return answer.doubt or Score(0.0, False, f"The answer does not hold {brief(_quoted(expected))}.")


def _comparable(text: str, case_sensitive: bool) -> str:
    text = unicodedata.normalize("NFD", text.replace("\r\n", "\n"))
    return unicodedata.normalize("NFC", text if case_sensitive else text.casefold())


def _around(text: str, place: int) -> str:
    start, end = max(place - _CONTEXT, 0), place + _CONTEXT
    return _quoted(f"{'…' if start else ''}{text[start:end]}{'…' if end < len(text) else ''}")


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
