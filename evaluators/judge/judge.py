"""An evaluator that puts a prompt to a model."""

from dataclasses import dataclass, replace

from tenacity import AsyncRetrying, RetryCallState, retry_if_result, stop_after_attempt, wait_exponential_jitter

from tracegrade.evaluators.evaluator import crashed
from tracegrade.evaluators.judge.client import Completion, JudgeClient, Request
from tracegrade.evaluators.judge.spec import JudgeParams, JudgeSpec
from tracegrade.evaluators.judge.template import Prompt, parse_template
from tracegrade.evaluators.judge.verdict import UnreadableReply, read_verdict
from tracegrade.evaluators.outcomes import Exchange, Failure, Outcome, Score, Skip
from tracegrade.evaluators.targets import Target
from tracegrade.evaluators.views.spans import Lacking

_WORTH_ASKING_AGAIN = ("judge_unreachable", "timeout", "judge_reply_unreadable")
_MAX_EXPLANATION_CHARACTERS = 8000


@dataclass(frozen=True, slots=True)
class Judge:
    spec: JudgeSpec
    params: JudgeParams

    def prepare(self, target: Target, context_tokens: int | None) -> Prompt | Outcome:
        """The prompt for a target, or its outcome if that takes no call."""
        try:
            return target.foregone or parse_template(self.spec.prompt, self.spec.level).render(target)
        except Lacking as lacking:
            return lacking.skip
        except Exception as error:
            return crashed(error, target)

    def request(self, prompt: Prompt) -> Request:
        def has_verdict(reply: Completion) -> bool:
            return not isinstance(self._outcome(reply, prompt), Failure)

        params = self.params
        return Request(prompt.text, params.temperature, params.max_tokens, params.timeout_seconds, has_verdict)

    async def run(self, target: Target, client: JudgeClient) -> Outcome:
        if not isinstance(prompt := self.prepare(target, client.context_tokens), Prompt):
            return prompt
        retrying = AsyncRetrying(
            retry=retry_if_result(lambda outcome: outcome.reason in _WORTH_ASKING_AGAIN),
            stop=stop_after_attempt(self.params.max_retries + 1),
            wait=wait_exponential_jitter(multiplier=0.25, max=10, jitter=0.25),
            retry_error_callback=_last_outcome,
        )
        try:
            outcome: Outcome = await retrying(self._ask, prompt, client)
        except Exception as error:
            return crashed(error, target)
        return outcome

    async def _ask(self, prompt: Prompt, client: JudgeClient) -> Outcome:
        reply = await client.complete(self.request(prompt))
        if isinstance(reply, Failure):
            return replace(reply, exchange=Exchange(prompt.text, None))
        return replace(self._outcome(reply, prompt), exchange=Exchange(prompt.text, reply.text, reply.usage))

    def _outcome(self, reply: Completion, prompt: Prompt) -> Outcome:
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
        return Score(verdict.score, verdict.score >= self.params.threshold, explanation)


def _last_outcome(state: RetryCallState) -> object:
    return state.outcome and state.outcome.result()
