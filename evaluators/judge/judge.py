"""An evaluator that puts a prompt to a model."""

from dataclasses import dataclass, replace

from tenacity import AsyncRetrying, RetryCallState, retry_if_result, stop_after_attempt, wait_exponential_jitter

from tracegrade.evaluators.declared import declared_values
from tracegrade.evaluators.evaluator import crashed
from tracegrade.evaluators.judge.client import Completion, JudgeClient, Request
from tracegrade.evaluators.judge.needs import unmet
from tracegrade.evaluators.judge.passages import NoRoom
from tracegrade.evaluators.judge.spec import JudgeParams, JudgeSpec, NeedyJudgeParams
from tracegrade.evaluators.judge.template import Draft, Prompt
from tracegrade.evaluators.judge.tokens import estimate_tokens
from tracegrade.evaluators.judge.verdict import UnreadableReply, read_verdict
from tracegrade.evaluators.outcomes import Exchange, Failure, Outcome, Score, Skip, Usage
from tracegrade.evaluators.targets import Target
from tracegrade.evaluators.views.spans import Lacking

_WORTH_ASKING_AGAIN = ("judge_unreachable", "timeout", "judge_reply_unreadable")
_LONGEST_WAIT_SECONDS = 30
_BACKOFF = wait_exponential_jitter(multiplier=0.25, max=10, jitter=0.25)
_MAX_HALVINGS = 6
_CHAT_FORMAT_TOKENS = 50  # what a server wraps a message in
_MAX_EXPLANATION_CHARACTERS = 8000
_FILTERED = Failure("judge_content_filtered", "The provider's content filter stopped the judge's reply.")
# Numbered, because at temperature 0 the same prompt would buy the same reply.
_REMINDER = """

This is try {number}: the last reply {fault}. Start with {{"explanation": and keep to two sentences. \
Then give one "score", a number from 0 to 1 or null."""


@dataclass(frozen=True, slots=True)
class Judge:
    spec: JudgeSpec
    params: JudgeParams

    def prepare(self, target: Target, context_tokens: int | None) -> Prompt | Outcome:
        """The prompt for a target, or its outcome if that takes no call."""
        try:
            draft = self._draft(target)
            return self.fit(draft, context_tokens) if isinstance(draft, Draft) else draft
        except Exception as error:
            return crashed(error, target)

    def request(self, prompt: Prompt) -> Request:
        def has_verdict(reply: Completion) -> bool:
            return not isinstance(self.read(reply, prompt), Failure)

        params = self.params
        return Request(prompt.text, params.temperature, params.max_tokens, params.timeout_seconds, has_verdict)

    async def run(self, target: Target, client: JudgeClient) -> Outcome:
        hearing = _Hearing(self, client, client.context_tokens)
        try:
            draft = self._draft(target)
            outcome = await hearing.hold(draft) if isinstance(draft, Draft) else draft
        except Exception as error:
            outcome = crashed(error, target)
        return replace(outcome, exchange=hearing.exchange)

    def fit(self, draft: Draft, context_tokens: int | None, reminder: str = "") -> Prompt | Failure:
        room = None if context_tokens is None else context_tokens - self.params.max_tokens - _CHAT_FORMAT_TOKENS
        try:
            return draft.prompt(room, reminder)
        except NoRoom:
            return Failure(
                "judge_context_exceeded",
                f"The rubric and max_tokens ({self.params.max_tokens:,}) leave no room for the trace in the model's "
                f"context of {context_tokens:,} tokens. Lower max_tokens, shorten the rubric or use a larger model.",
            )

    def read(self, reply: Completion, prompt: Prompt) -> Outcome:
        if reply.filtered:
            return _FILTERED
        try:
            verdict = read_verdict(reply.text, prompt, cut_off=reply.hit_output_limit)
        except UnreadableReply as error:
            at_limit = (
                f"The judge reached its output limit (max_tokens is {self.params.max_tokens}) before giving a verdict. "
                "Raise max_tokens: a reasoning model spends them on thinking first."
            )
            return Failure("judge_reply_unreadable", at_limit if reply.hit_output_limit else str(error))
        explanation = verdict.explanation[:_MAX_EXPLANATION_CHARACTERS]
        if verdict.score is None:
            return Skip("judge_unsure", explanation)
        return self._score(verdict.score, explanation)

    def _draft(self, target: Target) -> Draft | Outcome:
        if target.foregone:
            return target.foregone
        try:
            draft = self.spec.template().fill(target, declared_values(self.params))
            missing = unmet(self.spec.needs, target) if self.spec.needs else None
        except Lacking as lacking:
            return lacking.skip
        if missing and isinstance(self.params, NeedyJudgeParams) and self.params.on_missing_context == "zero":
            return self._score(0.0, missing.explanation)
        return missing or draft

    def _score(self, score: float, explanation: str) -> Score:
        return Score(score, score >= self.params.threshold, explanation)


@dataclass(slots=True)
class _Hearing:
    """All the tries for one target."""

    judge: Judge
    client: JudgeClient
    context_tokens: int | None
    exchange: Exchange | None = None  # the last, with the usage of them all
    reminder: str = ""
    first_prompt: str | None = None
    replies: int = 0
    halvings: int = 0

    async def hold(self, draft: Draft) -> Outcome:
        retrying = AsyncRetrying(
            retry=retry_if_result(_is_worth_asking_again),
            stop=stop_after_attempt(self.judge.params.max_retries + 1),
            wait=lambda state: max(_BACKOFF(state), _last_failure(state).retry_after or 0),
            retry_error_callback=_last_failure,
        )
        outcome: Outcome = await retrying(self._try, draft)
        return outcome

    async def _try(self, draft: Draft) -> Outcome:
        """A model that finds the prompt too long is asked again with half of the trace's text."""
        if isinstance(prompt := self.judge.fit(draft, self.context_tokens, self.reminder), Failure):
            return prompt
        while True:
            outcome = await self._ask(prompt)
            if outcome.reason != "judge_context_exceeded" or self.halvings == _MAX_HALVINGS:
                return outcome
            self.halvings += 1
            halved = estimate_tokens(prompt.text) - estimate_tokens(prompt.data) // 2
            self.context_tokens = halved + self.judge.params.max_tokens + _CHAT_FORMAT_TOKENS
            shorter = self.judge.fit(draft, self.context_tokens, self.reminder)
            if isinstance(shorter, Failure):
                return outcome
            prompt = shorter

    async def _ask(self, prompt: Prompt) -> Outcome:
        self.first_prompt = self.first_prompt if self.reminder else prompt.text
        reply = await self.client.complete(replace(self.judge.request(prompt), first_prompt=self.first_prompt))
        spent = self.exchange.usage if self.exchange else Usage()
        if isinstance(reply, Failure):
            self.exchange = Exchange(prompt.text, None, spent)
            return reply
        self.exchange = Exchange(prompt.text, reply.text, spent + reply.usage)
        self.replies += 1
        fault = "ran out of room before its score" if reply.hit_output_limit else "had no score that could be read"
        self.reminder = _REMINDER.format(number=self.replies + 1, fault=fault)
        return self.judge.read(reply, prompt)


def _is_worth_asking_again(outcome: Outcome) -> bool:
    return (
        isinstance(outcome, Failure)
        and outcome.reason in _WORTH_ASKING_AGAIN
        and (outcome.retry_after or 0) <= _LONGEST_WAIT_SECONDS
    )


def _last_failure(state: RetryCallState) -> Failure:
    assert state.outcome
    failure: Failure = state.outcome.result()
    return failure
