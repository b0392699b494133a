"""Read a judge's reply. A judge may quote the trace, so a verdict that the trace itself contains is not believed."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tracegrade.evaluators.judge.template import Prompt

_MAX_CHARACTERS = 100_000
_MAX_CLAIMS = 200
_WORDS: dict[str, float | None] = {
    **dict.fromkeys(("pass", "passed"), 1.0),
    **dict.fromkeys(("fail", "failed"), 0.0),
    **dict.fromkeys(("cannot tell", "can't tell", "cannot_tell", "unsure", "unknown", "null"), None),
}
_WORD = "|".join(_WORDS)
_NUMBER = r"-?(?:\d{0,9}[.,])?\d{1,20}(?:e-?\d)?(?: ?%| ?(?:/|out of|of) ?\d{1,9}(?:\.\d{1,9})?)?"
_MARKUP = r"[ \t*_#`\[\u2600-\u27bf\ufe0f-]{0,12}?"  # with ticks and crosses
_SENTENCE_START = rf"(?:^|(?<=[.!] )){_MARKUP}"
# "Failed calls were retried" is no verdict: outside capitals, the word must stand apart from what follows.
_BARE = rf"(?:{_WORD})(?=[*_`\]]{{0,4}}(?:[.,:;!]| [-\u2013\u2014(]|[ \t\r]{{0,9}}$))|(?-i:{_WORD.upper()})\b"
_LEADING = re.compile(
    rf"{_MARKUP}(?:I )?({_BARE}|can(?:not|'t) tell|{_NUMBER}(?=[*]{{0,2}}\r?$))(?!.? ?(?:or|/) ?fail)", re.I | re.M
)
_ASSIGNED = rf"{_MARKUP}(?:[:=]|is:? ){_MARKUP}[\"']?"
_LABELLED = re.compile(
    rf"{_SENTENCE_START}(?:the |my )?(?:final |overall )?(?:verdict|score|grade|rating){_ASSIGNED}({_BARE}|{_NUMBER})",
    re.I | re.M,
)
_LOOSELY_LABELLED = re.compile(rf"{_SENTENCE_START}(?:final )?(?:result|answer){_ASSIGNED}({_BARE})", re.I | re.M)
_IN_BROKEN_JSON = re.compile(rf"[\"']score[\"']: ?({_NUMBER}|null)(?=\s{{0,9}}[,}}])", re.I)
_CLOSING = re.compile(rf"{_SENTENCE_START}({_WORD})[*_`\].!]{{0,4}}\Z", re.I | re.M)
_SENTENCE_END = re.compile(r"[.!:]?\n|[.!:] |[.!]\Z")
_SCORE_KEYS = ("score", "verdict")
_LOOSE_KEYS = ("passed", "pass", "grade", "result")  # a tool's result has these too, so only in a reply of one object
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


def read_verdict(reply: str, prompt: Prompt, *, cut_off: bool = False) -> Verdict:
    reply = _own_words(reply, prompt.fence)
    if not reply:
        raise UnreadableReply("The judge's reply is empty.")
    claims = _claims(reply, prompt.data, cut_off)
    if not claims:
        raise UnreadableReply("The judge's reply has no score, PASS or FAIL of its own.")
    scores = [_score(claim.value) for claim in claims]
    given = [score for score in scores if score is not None]
    if given and max(given) - min(given) > 0.5:
        raise UnreadableReply("The judge's reply holds verdicts that disagree.")
    return Verdict(scores[-1], claims[-1].explanation or reply)


def _own_words(reply: str, fence: str) -> str:
    """The reply without the thinking that comes before it, or any fenced evidence that it repeats."""
    reply = reply.strip()
    if reply.startswith("<think>"):
        reply = reply.partition("</think>")[2]
    first, *rest = reply.split(f"<{fence}>")
    reply = first + "".join(part.rpartition(f"</{fence}>")[2] for part in rest)
    return reply[:_MAX_CHARACTERS].strip()


def _claims(reply: str, trace_text: str, cut_off: bool) -> list[_Claim]:
    """The judge's own verdicts, the most exact last."""
    said = _squeezed(reply).removeprefix("json")
    for claim in _objects(reply, _SCORE_KEYS + _LOOSE_KEYS):
        if _squeezed(claim.text) == said:
            return [claim]
    quoted = _squeezed(trace_text)
    sentences = {_squeezed(sentence) for sentence in _SENTENCE_END.split(trace_text) if len(sentence) < 40}

    def is_own(claim: _Claim) -> bool:
        """A reply that is nothing but a verdict is the judge's own, whatever the trace says too."""
        if (text := _squeezed(claim.text)) == said:
            return True
        if claim.text == claim.value:  # a lone word is a quotation only if it stands alone there too
            return text not in sentences
        return not re.search(re.escape(text) + r"(?!\.?\d)", quoted)

    leading = [_Claim(match[1], match[1]) for match in [_LEADING.match(reply)] if match]
    # What a cut-off reply says along the way is not its conclusion.
    labelled = [] if cut_off else _matches(_LABELLED, reply)
    if firm := list(filter(is_own, [*labelled, *_objects(reply, _SCORE_KEYS)])):
        return [*filter(is_own, leading), *firm]
    if cut_off:
        return [claim for claim in leading if claim.text.lower() in _WORDS]
    if leading:
        return leading
    closing = [_Claim(match[1], match[1]) for match in [_CLOSING.search(reply, max(len(reply) - 80, 0))] if match]
    return list(filter(is_own, [*_matches(_LOOSELY_LABELLED, reply), *closing, *_matches(_IN_BROKEN_JSON, reply)]))


def _matches(pattern: re.Pattern[str], reply: str) -> list[_Claim]:
    return [_Claim(match[0], match[1]) for match in pattern.finditer(reply)][-_MAX_CLAIMS:]


def _squeezed(text: str) -> str:
    """What is left of a text however it was quoted, escaped or spaced."""
    return re.sub(r"\\[nrt]|[\s\\\"'`*_#>]|\.0+(?!\d)", "", text).lower()


def _objects(reply: str, keys: tuple[str, ...]) -> Iterator[_Claim]:
    decoder = json.JSONDecoder(strict=False)
    position = 0
    for _ in range(_MAX_CLAIMS):
        if (start := reply.find("{", position)) < 0:
            return
        try:
            found, position = decoder.raw_decode(reply, start)
        except (ValueError, RecursionError):
            position = start + 1
            continue
        fields = {key.lower(): value for key, value in found.items()}
        if given := [fields[key] for key in keys if key in fields]:
            explanation = next((fields[key] for key in _EXPLANATION_KEYS if isinstance(fields.get(key), str)), None)
            value = next((value for value in given if value is not None), None)
            yield _Claim(reply[start:position], value, explanation and explanation.encode(errors="replace").decode())


def _score(value: Any) -> float | None:
    if isinstance(value, str):
        text = value.strip().lower()
        if text in _WORDS:
            return _WORDS[text]
        if re.fullmatch(_NUMBER, text):
            number, _, scale = re.sub("(out )?of", "/", text.replace("%", "/100").replace(",", ".")).partition("/")
            value = float(number) / float(scale) if scale and float(scale) else float(number)
    if value is None:
        return None
    if isinstance(value, int | float) and 0 <= value <= 1:
        return float(value)
    raise UnreadableReply(f"The judge's score, {str(value)[:40]!a}, is not a number from 0 to 1.")
