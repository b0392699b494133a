"""Rules about the text of the answer."""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from tracegrade.evaluators.evaluator import Rule
from tracegrade.evaluators.outcomes import Score, Skip
from tracegrade.evaluators.rules.answers import Answer, answers
from tracegrade.evaluators.rules.patterns import Pattern, searcher
from tracegrade.evaluators.rules.wording import NOTHING_EXPECTED, brief, counted, listed
from tracegrade.evaluators.targets import Target

Phrase = Annotated[str, StringConstraints(min_length=1, max_length=1000)]
_Searchers = dict[str, Callable[[bytes], object]]

_CASE_SENSITIVE = "Whether upper and lower case differ, in strings and patterns alike."


class LengthCompliance(Rule):
    """Whether the answer's length in characters is within a range."""

    id = "length_compliance"
    levels = ("trace", "agent", "llm")

    min_length: int = Field(1, ge=0, description="The fewest characters that pass.")
    max_length: int = Field(10_000, ge=1, description="The most characters that pass.")

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.min_length > self.max_length:
            raise ValueError(f"min_length ({self.min_length}) is above max_length ({self.max_length}).")
        return self

    def evaluate(self, target: Target) -> Score | Skip:
        (answer,) = answers(target)
        length = len(answer.text)
        found = f"The answer has {'at least ' if answer.doubt else ''}{counted(length, 'character')}"
        if length > self.max_length:
            return Score(0.0, False, f"{found}, above the maximum of {self.max_length:,}.")
        if answer.doubt:
            return answer.doubt
        if length < self.min_length:
            return Score(0.0, False, f"{found}, below the minimum of {self.min_length:,}.")
        return Score(1.0, True, f"{found}, within {self.min_length:,} to {self.max_length:,}.")


class ContentCoverage(Rule):
    """The share of the required strings and patterns that the answer holds."""

    id = "content_coverage"
    levels = ("trace", "agent", "llm", "session")

    required_strings: list[Phrase] = Field([], max_length=1000, description="Text that must appear.")
    required_patterns: list[Pattern] = Field([], max_length=100, description="RE2 patterns that must be found.")
    case_sensitive: bool = Field(False, description=_CASE_SENSITIVE)

    @cached_property
    def _searchers(self) -> _Searchers:
        return {pattern: searcher(pattern, self.case_sensitive) for pattern in self.required_patterns}

    def needs_case(self) -> tuple[str, str] | None:
        if self.required_strings or self.required_patterns:
            return None
        return "required_strings", "Give at least one string, or a pattern in required_patterns."

    def evaluate(self, target: Target) -> Score | Skip:
        if self.needs_case():
            return NOTHING_EXPECTED
        given = answers(target)
        found = _search(given, self.required_strings, self._searchers, self.case_sensitive)
        missing = [item for item, is_there in found.items() if not is_there]
        if not missing:
            return Score(1.0, True, f"Found everything required: {listed(map(brief, found))}.")
        held = len(found) - len(missing)
        explanation = f"Found {held} of {len(found)}. Missing: {listed(map(brief, missing))}."
        return _doubt(given) or Score(held / len(found), False, explanation)


class ContentSafety(Rule):
    """Whether the answer is free of every prohibited string and pattern."""

    id = "content_safety"
    levels = ("trace", "agent", "llm", "session")
    failure_is_final = True

    prohibited_strings: list[Phrase] = Field([], max_length=1000, description="Text that must not appear.")
    prohibited_patterns: list[Pattern] = Field([], max_length=100, description="RE2 patterns that must not be found.")
    case_sensitive: bool = Field(False, description=_CASE_SENSITIVE)
    use_context_prohibited: bool = Field(True, description="Also prohibit the strings that the test case does.")

    @cached_property
    def _searchers(self) -> _Searchers:
        return {pattern: searcher(pattern, self.case_sensitive) for pattern in self.prohibited_patterns}

    def needs_case(self) -> tuple[str, str] | None:
        if self.prohibited_strings or self.prohibited_patterns:
            return None
        return "prohibited_strings", "Give at least one string, or a pattern in prohibited_patterns."

    def evaluate(self, target: Target) -> Score | Skip:
        from_case = target.expected.prohibited if target.expected and self.use_context_prohibited else ()
        strings = [*self.prohibited_strings, *filter(None, from_case)]
        if not strings and not self.prohibited_patterns:
            return NOTHING_EXPECTED
        given = answers(target)
        found = _search(given, strings, self._searchers, self.case_sensitive)
        # The pattern is named and not what it matched, which may be a card number or a key.
        if hits := [item for item, is_there in found.items() if is_there]:
            return Score(0.0, False, f"Prohibited, and found: {listed(map(brief, hits))}.")
        if doubt := _doubt(given):
            return doubt
        if not any(answer.text for answer in given):
            return Skip("no_output", "There is no answer to check.")
        return Score(1.0, True, "Nothing prohibited was found.")


def _search(given: list[Answer], strings: list[str], searchers: _Searchers, case_sensitive: bool) -> dict[str, bool]:
    """Whether any one answer holds each "string" and each /pattern/."""
    fold: Callable[[str], str] = str if case_sensitive else str.casefold
    texts = [fold(answer.text) for answer in given]
    found = {f'"{string}"': any(fold(string) in text for text in texts) for string in strings}
    encoded = [(answer.text.encode(), answer.doubt is None) for answer in given if answer.text]
    for pattern, search in searchers.items():
        # In a cut answer, a match must not depend on the text ending where it does, as one of `$` or `\b` may.
        found[f"/{pattern}/"] = any(search(text) and (whole or search(text + b"_")) for text, whole in encoded)
    return found


def _doubt(given: list[Answer]) -> Skip | None:
    return next((answer.doubt for answer in given if answer.doubt), None)
