"""An evaluator that puts a prompt to a model."""

from dataclasses import dataclass, replace

from pydantic import Field
from tenacity import AsyncRetrying, RetryCallState, retry_if_result, stop_after_attempt, wait_exponential_jitter

from tracegrade.evaluators.evaluator import Params, crashed
from tracegrade.evaluators.judge.client import Completion, JudgeClient
from tracegrade.evaluators.judge.span_views import Lacking
from tracegrade.evaluators.judge.template import Prompt, Template
from tracegrade.evaluators.judge.verdict import UnreadableReply, read_verdict
from tracegrade.evaluators.outcomes import Exchange, Failure, Outcome, Score, Skip
from tracegrade.evaluators.targets import Target

_WORTH_ASKING_AGAIN = ("judge_unreachable", "timeout", "judge_reply_unreadable")
_MAX_EXPLANATION_CHARACTERS = 8000


class JudgeParams(Params):
    provider: str | None = Field(None, max_length=128, description="The name of a stored provider.")
    model: str | None = Field(
        None,
        min_length=1,
        max_length=256,
        description="A model in litellm's spelling. With no provider, its key comes from the server's environment.",
    )
    temperature: float | None = Field(0.0, ge=0, le=2, description="Null leaves it to the model.")
    max_tokens: int = Field(1024, ge=1, le=200_000, description="The limit on the judge's reply.")
    max_retries: int = Field(2, ge=0, le=10, description="Further tries at once, after an outage or a bad reply.")
    timeout_seconds: float = Field(60, gt=0, le=600, description="How long one try may take.")
    threshold: float = Field(0.8, ge=0, le=1, description="The lowest score that passes.")


@dataclass(frozen=True, slots=True)
class Judge:
    template: Template
    params: JudgeParams

    async def run(self, target: Target, client: JudgeClient) -> Outcome:
        if target.foregone:
            return target.foregone
        retrying = AsyncRetrying(
            retry=retry_if_result(lambda outcome: outcome.reason in _WORTH_ASKING_AGAIN),
            stop=stop_after_attempt(self.params.max_retries + 1),
            wait=wait_exponential_jitter(multiplier=0.25, max=10, jitter=0.25),
            retry_error_callback=_last_outcome,
        )
        try:
            outcome: Outcome = await retrying(self._ask, self.template.render(target), client)
        except Lacking as lacking:
            return lacking.skip
        except Exception as error:
            return crashed(error, target)
        return outcome

    async def _ask(self, prompt: Prompt, client: JudgeClient) -> Outcome:
        params = self.params
        reply = await client.complete(
            prompt.text,
            temperature=params.temperature,
            max_tokens=params.max_tokens,
            timeout_seconds=params.timeout_seconds,
        )
        if isinstance(reply, Failure):
            return replace(reply, exchange=Exchange(prompt.text, None))
        return replace(self._outcome(reply, prompt), exchange=Exchange(prompt.text, reply.text))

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
