"""The text that a placeholder stands for, and the fitting of several into a model's context."""

from collections.abc import Mapping

from tracegrade.evaluators.judge.memo import once_per_trace
from tracegrade.evaluators.judge.placeholder import Placeholder
from tracegrade.evaluators.judge.tokens import estimate_tokens
from tracegrade.evaluators.targets import Target
from tracegrade.evaluators.views.cutting import Listing, shortened
from tracegrade.evaluators.views.scope import scope_of
from tracegrade.evaluators.views.shares import share_out
from tracegrade.evaluators.views.text import readable

MAX_PASSAGE_CHARACTERS = 60_000
_LEAST_TOKENS = 60  # a mark, and a few words either side
_QUESTIONS_AND_ANSWERS = ("input", "output", "answer", "format_answer")


class NoRoom(Exception):
    pass


class Passage:
    def __init__(self, whole: str, *, essential: bool) -> None:
        self._whole = whole
        self.essential = essential
        self.text = shortened(whole, MAX_PASSAGE_CHARACTERS)
        self.tokens = estimate_tokens(self.text)

    def within(self, max_tokens: int) -> str:
        text, tokens, limit = self.text, self.tokens, len(self.text)
        while tokens > max_tokens:  # more than once only where what is kept is denser than what was cut
            if not limit:
                raise NoRoom
            limit = int(min(limit, len(text)) * max_tokens / tokens * 0.97)
            text = shortened(self._whole, limit)
            tokens = estimate_tokens(text)
        return text


def passage_of(placeholder: Placeholder, target: Target) -> Passage | str:
    """A number needs no fence and is never cut, so it comes as plain text. Raises `Lacking`."""

    def read() -> Passage | str:
        value = placeholder.value(scope_of(target))
        text = readable(value)
        if isinstance(value, int | float):
            return text
        return Passage(text, essential=placeholder.path[-1] in _QUESTIONS_AND_ANSWERS and not isinstance(text, Listing))

    return once_per_trace(target, placeholder, read) if placeholder.root == "trace" else read()


def fitted(uses: Mapping[Passage, int], max_tokens: int) -> dict[Passage, str]:
    """`uses` says how often the prompt holds each. Raises `NoRoom`."""
    sizes = {(passage, use): passage.tokens for passage, count in uses.items() for use in range(count)}
    shares = share_out(max_tokens, sizes, {key for key in sizes if key[0].essential}, _LEAST_TOKENS)
    if sum(shares.values()) > max_tokens:
        raise NoRoom
    return {each: each.within(min(shares[each, use] for use in range(count))) for each, count in uses.items()}
