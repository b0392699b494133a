"""Read a judge's reply. A judge may quote the trace, so a verdict that the trace itself contains is not believed."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tracegrade.evaluators.judge.template import Prompt

_MAX_CHARACTERS = 50_000
_MAX_OBJECTS_TRIED = 200
_WORDS: dict[str, float | None] = {
    **dict.fromkeys(("pass", "passed"), 1.0),
    **dict.fromkeys(("fail", "failed"), 0.0),
    **dict.fromkeys(("cannot tell", "can't tell", "cannot_tell", "unsure", "unknown", "null"), None),
}
_WORD = "|".join(_WORDS)
_NUMBER = r"-?\d{0,9}\.?\d{1,20}(?: ?%| ?(?:/|out of) ?\d{1,9}(?:\.\d{1,9})?)?"
_MARKUP = r"[ \t*_#>`\"'\[-]{0,12}"
# "Failed calls were retried" is no verdict: outside capitals, the word must stand apart from what follows.
_BARE = rf"(?:(?:{_WORD})(?=[*_`\"'\]]{{0,4}}(?:[.,:;!]| [-\u2013\u2014(]|[ \t\r]{{0,9}}$))|(?-i:{_WORD.upper()})\b)"
_LEADING = re.compile(rf"\s*{_MARKUP}(?:I )?({_BARE})(?!.? ?(?:or|/) ?fail)", re.I | re.M)
_LABELLED = re.compile(
    rf"(?:^|(?<=[.!] )){_MARKUP}(?:final |overall )?(?:verdict|score|result|answer|grade|rating){_MARKUP}[:=]{_MARKUP}?"
    rf"((?:{_WORD})\b|{_NUMBER})",
    re.I | re.M,
)
_ALONE = re.compile(rf"(?:^|(?<=[.!] )){_MARKUP}?({_WORD}|^{_NUMBER})[*_`\"'\].!]{{0,4}}\s*\Z", re.I | re.M)
_SENTENCE_END = re.compile(r"[.!:]?\n|[.!:] |[.!]\Z")
_SCORE_KEYS = ("score", "verdict", "result", "passed", "pass", "grade")
_EXPLANATION_KEYS = ("explanation", "reasoning", "reason", "rationale")


class UnreadableReply(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Verdict:
    score: float | None  # None: the judge cannot tell
    explanation: str


@dataclass(frozen=True, slots=True)
class _Claim:
    text: str
    value: Any
    explanation: str | None = None


def read_verdict(reply: str, prompt: Prompt) -> Verdict:
    reply = _without(_without(reply, "think"), prompt.fence)[-_MAX_CHARACTERS:].strip()
    if not reply:
        raise UnreadableReply("The judge's reply is empty.")
    quoted = _squeezed(prompt.data)

    def is_own(claim: _Claim) -> bool:
        """A reply that is nothing but a verdict is the judge's own, whatever the trace says too."""
        said = _squeezed(claim.text)
        if said == _squeezed(reply).removeprefix("json"):
            return True
        if claim.text == claim.value:  # a lone word or number is a quotation only if it stands alone there too
            return said not in map(_squeezed, _SENTENCE_END.split(prompt.data))
        return said not in quoted

    opening = _LEADING.match(reply)
    leading = _Claim(opening[1], opening[1]) if opening else None
    ending = _ALONE.search(reply, max(len(reply) - 80, 0))
    claims = [
        *([_Claim(ending[1], ending[1])] if ending else []),
        *(_Claim(match[0], match[1]) for match in _LABELLED.finditer(reply)),
        *_objects(reply),
    ]
    chosen = next(filter(is_own, reversed(claims)), leading)
    if chosen is None:
        raise UnreadableReply("The judge's reply has no score, PASS or FAIL of its own.")
    if leading and _contradicts(leading, chosen) and is_own(leading):
        chosen = leading
    return Verdict(_score(chosen.value), chosen.explanation or reply)


def _without(text: str, tag: str) -> str:
    """Drop what is between the tags. An unclosed one runs to the end."""
    first, *rest = text.split(f"<{tag}>")
    return first + "".join(part.partition(f"</{tag}>")[2] for part in rest)


def _squeezed(text: str) -> str:
    """What is left of a text however it was quoted, escaped or spaced."""
    return re.sub(r"\\[nrt]|[\s\\\"'`*_#>]|\.0+(?!\d)", "", text).lower()


def _objects(reply: str) -> Iterator[_Claim]:
    decoder = json.JSONDecoder(strict=False)
    position = 0
    for _ in range(_MAX_OBJECTS_TRIED):
        if (start := reply.find("{", position)) < 0:
            return
        try:
            found, position = decoder.raw_decode(reply, start)
        except (ValueError, RecursionError):
            position = start + 1
            continue
        fields = {key.lower(): value for key, value in found.items()}
        if given := [fields[key] for key in _SCORE_KEYS if key in fields]:
            explanation = next((fields[key] for key in _EXPLANATION_KEYS if isinstance(fields.get(key), str)), None)
            value = next((value for value in given if value is not None), None)
            yield _Claim(reply[start:position], value, explanation and explanation.encode(errors="replace").decode())


def _contradicts(word: _Claim, other: _Claim) -> bool:
    said, score = _score(word.value), _score(other.value)
    return said is not None and score is not None and abs(said - score) > 0.5


def _score(value: Any) -> float | None:
    if isinstance(value, str):
        text = value.strip().lower()
        if text in _WORDS:
            return _WORDS[text]
        if re.fullmatch(_NUMBER, text):
            number, _, scale = text.replace("%", "/100").replace("out of", "/").partition("/")
            value = float(number) / float(scale) if scale and float(scale) else float(number)
    if value is None:
        return None
    if isinstance(value, int | float) and 0 <= value <= 1:
        return float(value)
    raise UnreadableReply(f"The judge's score, {str(value)[:40]!r}, is not a number from 0 to 1.")
