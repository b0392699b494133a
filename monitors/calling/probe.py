"""Try a provider with one small call, and say what came of it."""

from time import perf_counter

from pydantic import BaseModel, Field

from tracegrade.evaluators.judge.client import Completion, Request
from tracegrade.evaluators.outcomes import Failure
from tracegrade.monitors.calling.client import LiteLlmClient
from tracegrade.monitors.calling.litellm_library import load_litellm

_REQUEST = Request(
    prompt=(
        "An assistant was asked for the sum of 2 and 2, and answered 4. Was it right?\n"
        'Reply with JSON alone: {"explanation": "<one short sentence>", "score": <1 if right, 0 if wrong>}'
    ),
    temperature=0,
    max_tokens=1024,  # a reasoning model thinks before it writes
    timeout_seconds=30,
)
_SHOWN_CHARACTERS = 2000


class Probe(BaseModel):
    ok: bool = Field(description="The model answered. That says nothing of how well it judges.")
    reason: str | None = Field(description="The error that a judge's result would have.")
    explanation: str
    latency_ms: int
    reply: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


async def try_provider(client: LiteLlmClient) -> Probe:
    await load_litellm()
    started = perf_counter()
    reply = await client.complete(_REQUEST)
    latency_ms = round((perf_counter() - started) * 1000)
    if isinstance(reply, Failure):
        return Probe(ok=False, reason=reply.reason, explanation=reply.explanation, latency_ms=latency_ms)
    reason, explanation = _assessment(reply)
    return Probe(
        ok=reason is None,
        reason=reason,
        explanation=explanation,
        latency_ms=latency_ms,
        reply=reply.text[:_SHOWN_CHARACTERS],
        input_tokens=reply.usage.input_tokens,
        output_tokens=reply.usage.output_tokens,
        cost_usd=reply.usage.cost_usd,
    )


def _assessment(reply: Completion) -> tuple[str | None, str]:
    if reply.filtered:
        return "judge_content_filtered", "The provider's content filter stopped a harmless reply. Check its settings."
    if reply.text.strip():
        return None, "The model answered."
    if reply.hit_output_limit:
        spent = f"The model spent {_REQUEST.max_tokens} tokens on thinking and wrote nothing."
        return "judge_reply_unreadable", f"{spent} Give its judges a larger max_tokens."
    return "judge_reply_unreadable", "The reply was empty. Check that this is a chat model."
