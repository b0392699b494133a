"""Call a judge's model through litellm."""

import asyncio
from functools import cached_property
from typing import Any

from tracegrade.evaluators.judge.client import Completion, Request
from tracegrade.evaluators.outcomes import Failure, Usage
from tracegrade.monitors.calling.address import UnsafeCall, call_address
from tracegrade.monitors.calling.errors import FILTERED, TOO_LONG, failure_of, not_a_chat_reply, refused_param
from tracegrade.monitors.calling.litellm_library import load_litellm, new_call_log
from tracegrade.monitors.calling.refusal import json_object
from tracegrade.monitors.provider import OLLAMA_ROUTES, Provider, route_of
from tracegrade.store.secrets import Scrubber
from tracegrade.store.vault import Sealed, Vault

UNREADABLE_SECRETS = (
    "The provider's key was encrypted under another secret. Start the server with the earlier secret.key or "
    "TRACEGRADE_SECRET_KEY, or give the provider its key again."
)
_MOST_TOKENS = 10**8

# What each model has refused, by its name and address.
_refused_params: dict[tuple[str, str | None], set[str]] = {}


class LiteLlmClient:
    def __init__(self, provider: Provider, vault: Vault) -> None:
        self.provider = provider
        self._vault = vault

    @property
    def context_tokens(self) -> int | None:
        return self.provider.known_context_tokens()

    async def complete(self, request: Request) -> Completion | Failure:
        """One HTTP request, and one more for each parameter that a model is first found to refuse."""
        try:
            address = call_address(self.provider, self._secrets)
        except Sealed:
            return Failure("judge_rejected", UNREADABLE_SECRETS, can_pass=True)
        except UnsafeCall as error:
            return Failure("judge_rejected", str(error), can_pass=True)
        litellm = await load_litellm()
        known = _refused_params.setdefault((self.provider.model, self.provider.api_base), set())
        refused = set(known)
        while True:
            limit = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
            params: dict[str, Any] = {limit: request.max_tokens}
            if request.temperature is not None and "temperature" not in refused:
                params["temperature"] = request.temperature
            messages = [{"role": "user", "content": request.prompt}]
            log = new_call_log(address["model"], messages)
            plumbing = {"timeout": request.timeout_seconds, "max_retries": 0, "litellm_logging_obj": log}
            try:
                async with asyncio.timeout(request.timeout_seconds):
                    response = await litellm.acompletion(messages=messages, **params, **address, **plumbing)
            except Exception as error:
                if (param := refused_param(error, request.prompt)) not in params:
                    return failure_of(error, self.provider, request.prompt, log.sent, self._scrubbed)
                refused.add(str(param))
            else:
                known |= refused  # only now is it sure that they were the cause
                return self._completion(response, json_object(log.raw_reply) if isinstance(log.raw_reply, str) else {})

    def _completion(self, response: Any, raw: dict[str, Any]) -> Completion | Failure:
        """`raw` is the vendor's own reply, for what litellm leaves out or makes up."""
        if isinstance(feedback := raw.get("promptFeedback"), dict) and feedback.get("blockReason"):
            return Failure("judge_content_filtered", FILTERED)
        if not response.choices:
            return not_a_chat_reply(self.provider)
        choice = response.choices[0]
        text = choice.message.content or ""
        if route_of(self.provider.model) in OLLAMA_ROUTES:
            usage = self._usage(raw.get("prompt_eval_count"), raw.get("eval_count"))
            # Before 0.12.6 Ollama cannot be told not to cut. A full context is then the only sign that it did.
            if (usage.input_tokens or 0) + (usage.output_tokens or 0) >= (self.context_tokens or 0):
                return Failure("judge_context_exceeded", TOO_LONG)
        else:
            usage = self._usage(*_token_counts(getattr(response, "usage", None), text))
        declined = getattr(choice.message, "refusal", None)
        filtered = choice.finish_reason == "content_filter" or bool(declined)
        return Completion(self._scrubbed(text), usage, choice.finish_reason == "length", filtered)

    def _usage(self, *counts: object) -> Usage:
        read, written, *cached = (n if isinstance(n, int) and 0 <= n <= _MOST_TOKENS else None for n in counts)
        if (price := self.provider.known_price()) is None or read is None or written is None:
            return Usage(read, written, None)
        return Usage(read, written, price.cost(read, written, *filter(None, cached)))

    @cached_property
    def _secrets(self) -> dict[str, Any]:
        return self._vault.open(self.provider.sealed) if self.provider.sealed else {}

    @cached_property
    def _scrubber(self) -> Scrubber:
        own = [value for name, value in self._secrets.items() if name != "headers" and value]
        return Scrubber([*own, *self._secrets.get("headers", {}).values()])

    def _scrubbed(self, text: str) -> str:
        """Providers repeat a key in their errors."""
        return self._scrubber(text).replace("\0", "")


def _token_counts(usage: Any, text: str) -> tuple[int | None, int | None, int | None]:
    """Read, written and cached. litellm puts 0 for a missing count, but no prompt or text has 0 tokens."""
    if usage is None:
        return None, None, None
    read = usage.prompt_tokens or None
    # Some servers count reasoning only in the total.
    written = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - read if read else 0)
    cached = getattr(usage.prompt_tokens_details, "cached_tokens", None)
    return read, written or (0 if read and not text else None), cached
