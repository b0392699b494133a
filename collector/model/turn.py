"""What a whole trace and one agent's run have in common: a question, the calls made for it, and an answer."""

from collections.abc import Iterator
from typing import Any

from tracegrade.collector.dialects.langchain import resumed_with
from tracegrade.collector.dialects.messages import Message, is_message
from tracegrade.collector.dialects.payloads import answer_in, last_question, question_in, question_index, sole_text
from tracegrade.collector.dialects.react import written_answer
from tracegrade.collector.dialects.reprs import is_repr
from tracegrade.collector.dialects.span import Kind, Span
from tracegrade.collector.json_text import as_text, json_or_text
from tracegrade.collector.model.lazy import lazy
from tracegrade.collector.model.llm_call import LlmCall
from tracegrade.collector.model.pauses import Pauses
from tracegrade.collector.model.retrieval import Retrieval
from tracegrade.collector.model.span_facts import duration_ms, has_failed
from tracegrade.collector.model.tool_call import ToolCall

_CALLS = (Kind.LLM, Kind.TOOL, Kind.RETRIEVAL, Kind.EMBEDDING)


class Turn:
    """The outermost span that records the question or the answer is believed first, and the model's messages last.

    By the time a question reaches the model it may be wrapped in a template, and an answer may be edited after.
    """

    span: Span  # the span above all of this turn's
    llm_calls: list[LlmCall]
    tool_calls: list[ToolCall]
    retrievals: list[Retrieval]
    _pauses: Pauses
    unknown_tool_calls = False  # a model asked for tools, and neither a span nor its reply says which

    def _speaking_calls(self) -> list[LlmCall]:
        """The model calls among which are the one that saw the question and the one that answered."""
        return self.llm_calls

    def _innermost(self) -> tuple[Span, Span]:
        """Where to look for the question and for the answer when there is no model call."""
        return self.span, self.span

    @lazy
    def _outer_calls(self) -> list[LlmCall]:
        calls = self._speaking_calls()
        if len(calls) < 2:
            return calls
        depth = min([call.depth for call in calls])
        return [call for call in calls if call.depth == depth]

    @lazy
    def input(self) -> str | None:
        first = self._outer_calls[0] if self._outer_calls else None
        innermost = first.span if first else self._innermost()[0]
        unnamed = None
        for payload in self._payloads(innermost, "input"):
            if question := question_in(payload):
                return question.strip()
            unnamed = payload if unnamed is None else unnamed
        prompt = last_question(first.conversation or []) if first else None
        prompt = prompt or next(map(question_in, self._payloads(innermost, "transcript")), None)
        if (text := sole_text(unnamed)) and (prompt is None or (text in prompt and resumed_with(unnamed) is None)):
            return text.strip()
        if prompt:
            return prompt.strip()
        if (reply := resumed_with(unnamed)) is not None:
            return as_text(reply)
        return as_text(unnamed) if unnamed and not _is_plumbing(unnamed) else None

    @lazy
    def output(self) -> str | None:
        last = self.answering_call
        if last and last.error and has_failed(self.span):
            return None  # some frameworks record the error's text as the output
        unnamed = None
        for payload in self._payloads(last.span if last else self._innermost()[1], "output"):
            if (
                isinstance(payload, dict)
                and "messages" not in payload
                and last
                and json_or_text(last.output) == payload
            ):
                break  # a structured answer, of which no one field is the whole
            if (answer := answer_in(payload)) and answer.strip():
                return answer.strip()
            if unnamed is None and not _is_plumbing(payload):
                unnamed = payload
        if last and last.output:
            return written_answer(last.output).strip() or None
        return as_text(unnamed) if unnamed and not (last and last.error) else None

    @property
    def history(self) -> list[Message] | None:
        """The conversation before this turn, as the model was shown it."""
        messages = self._outer_calls[0].conversation if self._outer_calls else None
        if messages is None:
            return None
        return [message for message in messages[: question_index(messages)] if message.role != "system"]

    @property
    def answering_call(self) -> LlmCall | None:
        """The model call that had the last word."""
        return self._outer_calls[-1] if self._outer_calls else None

    @property
    def duration_ms(self) -> float | None:
        return duration_ms(self.span.start, self.span.end)

    @property
    def error(self) -> bool:
        """The run failed. A failure that it recovered from does not count."""
        if has_failed(self.span):
            return True
        if self.output is not None:
            return False
        last = self.answering_call.span if self.answering_call else self._innermost()[1]
        return any(has_failed(span) for span in self._path_to(last))

    @property
    def awaiting_input(self) -> bool:
        """The run paused for a person's approval or answer."""
        return self.span in self._pauses.unfinished

    @property
    def input_tokens(self) -> int | None:
        return self._total([call.input_tokens for call in self.llm_calls])

    @property
    def output_tokens(self) -> int | None:
        return self._total([call.output_tokens for call in self.llm_calls])

    @property
    def cache_read_tokens(self) -> int | None:
        return self._total([call.cache_read_tokens for call in self.llm_calls])

    def _total(self, counts: list[int | None]) -> int | None:
        if known := [count for count in counts if count is not None]:
            return None if len(known) < len(counts) and self._lost_a_count(counts) else sum(known)
        # Requests that were all refused used no tokens. Any other silence is unknown.
        return 0 if counts and all(call.error for call in self.llm_calls) else None

    def _lost_a_count(self, counts: list[int | None]) -> bool:
        uncounted = (call for call, count in zip(self.llm_calls, counts, strict=True) if count is None)
        return any(call.span.raw.dropped_attributes_count and not call.error for call in uncounted)

    def _path_to(self, span: Span) -> list[Span]:
        path = [span]
        while span is not self.span and span.parent is not None:
            span = span.parent
            path.append(span)
        return path[::-1]

    def _payloads(self, innermost: Span, fact: str) -> Iterator[Any]:
        for span in self._path_to(innermost):
            if span.kind not in _CALLS and (payload := span.first(getattr(span.sources, fact))) is not None:
                yield payload


def _is_plumbing(payload: Any) -> bool:
    """Messages or a printed object: shown whole, neither would be a question or an answer."""
    if isinstance(payload, str):
        return is_repr(payload)
    if isinstance(payload, list):
        return any(isinstance(item, dict) and item.keys() & {"role", "update", "lc", "type"} for item in payload)
    return isinstance(payload, dict) and ("messages" in payload or "role" in payload or is_message(payload))
