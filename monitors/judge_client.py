"""Call a judge's model through litellm."""

import asyncio
import logging
import os
import re
import warnings
from collections.abc import Iterable
from functools import cache, cached_property
from typing import Any

from tracegrade.evaluators.judge.client import Completion, Request
from tracegrade.evaluators.outcomes import Failure, Usage
from tracegrade.monitors.provider import Provider, route_of
from tracegrade.store.vault import Sealed, Vault

UNREADABLE_SECRETS = (
    "The provider's key was encrypted under another secret. Start the server with the earlier secret.key or "
    "TRACEGRADE_SECRET_KEY, or give the provider its key again."
)
# Given no key, litellm would take one from the environment.
_NO_KEY = "no-key"
_AMBIENT_HEADERS = {
    "OPENAI_ORGANIZATION": "OpenAI-Organization",
    "OPENAI_ORG_ID": "OpenAI-Organization",
    "OPENAI_PROJECT_ID": "OpenAI-Project",
}
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL")
_SCHEME = re.compile(r"^(bearer|basic|token) ", re.IGNORECASE)
_SHORTEST_SECRET = 6
_OUTAGES = (408, 409, 425, 429)
_MENDABLE = (401, 402, 403, 404)  # a key, a bill or a deployment: nothing about this one request

# What each model has refused, by its name and address.
_refused_params: dict[tuple[str, str | None], set[str]] = {}


@cache
def _litellm() -> Any:
    """Its import takes seconds and 230 MB, so it waits for the first call."""
    for local_copy in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS"):
        os.environ.setdefault(f"LITELLM_LOCAL_{local_copy}", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")  # or it loads whatever .env file it finds
    import litellm

    warnings.filterwarnings("ignore", ".*`ReadOnly` qualifier")  # pydantic's remarks on litellm's own types
    litellm.suppress_debug_info = True
    logging.getLogger("LiteLLM").disabled = True  # its messages can hold keys and prompts
    return litellm


class LiteLlmClient:
    def __init__(self, provider: Provider, vault: Vault) -> None:
        self.provider = provider
        self._vault = vault

    @property
    def context_tokens(self) -> int | None:
        return self.provider.known_context_tokens()

    @cached_property
    def _secrets(self) -> dict[str, Any]:
        return {"api_key": None, "headers": {}} | (
            self._vault.open(self.provider.sealed) if self.provider.sealed else {}
        )

    async def complete(self, request: Request) -> Completion | Failure:
        try:
            _ = self._secrets
        except Sealed:
            return Failure("judge_rejected", UNREADABLE_SECRETS, can_pass=True)
        litellm = await asyncio.to_thread(_litellm)
        known = _refused_params.setdefault((self.provider.model, self.provider.api_base), set())
        refused = set(known)
        while True:
            limit = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
            params: dict[str, Any] = {limit: request.max_tokens}
            if request.temperature is not None and "temperature" not in refused:
                params["temperature"] = request.temperature
            try:
                completion = await self._request(litellm, request.prompt, request.timeout_seconds, params)
            except (TimeoutError, litellm.Timeout):
                return Failure("timeout", f"The judge gave no answer in {request.timeout_seconds:g} s.", can_pass=True)
            except Exception as error:
                if (param := _refused_param(error)) not in params:
                    return self._failure(error)
                refused.add(str(param))
            else:
                known |= refused  # only now: an error may just have repeated a trace that mentions the word
                return completion

    async def _request(self, litellm: Any, prompt: str, timeout_seconds: float, params: dict[str, Any]) -> Completion:
        messages = [{"role": "user", "content": prompt}]
        async with asyncio.timeout(timeout_seconds):
            response = await litellm.acompletion(
                messages=messages, timeout=timeout_seconds, max_retries=0, **params, **self._address()
            )
        choice = response.choices[0]
        read, written, price = (
            response.usage.prompt_tokens,
            response.usage.completion_tokens,
            self.provider.known_price(),
        )
        usage = Usage(read, written, price and price.cost(read, written))
        return Completion(self._scrubbed(choice.message.content or ""), usage, choice.finish_reason == "length")

    def _address(self) -> dict[str, Any]:
        provider = self.provider
        secrets = self._secrets
        address = {
            "model": provider.model,
            "api_base": provider.api_base,
            "api_version": provider.api_version,
            "api_key": secrets["api_key"],
            "extra_headers": secrets["headers"],
        }
        if provider.api_base:
            key = address["api_key"] = secrets["api_key"] or _NO_KEY
            address["extra_headers"] = _overrides_of_ambient_headers(key, secrets["headers"]) | secrets["headers"]
            address["model"] = (
                provider.model if "/" in provider.model else f"{route_of(provider.model)}/{provider.model}"
            )
        return {name: value for name, value in address.items() if value}

    def _failure(self, error: Exception) -> Failure:
        status = getattr(error, "status_code", None) or 500
        said = self._scrubbed(str(error)).partition("\nTraceback")[0][:600]
        if isinstance(error, IndexError | TypeError) or "Invalid response object" in said:
            return Failure("judge_unreachable", "The judge's server did not answer with a chat reply.", can_pass=True)
        if "LLM Provider NOT provided" in said:
            unknown = f"litellm knows no vendor for the model '{self.provider.model}'. Write it as VENDOR/MODEL."
            return Failure("judge_rejected", unknown, can_pass=True)
        if status >= 500 or status in _OUTAGES:
            return Failure("judge_unreachable", f"The judge could not be reached: {said}", can_pass=True)
        return Failure("judge_rejected", f"The judge refused the call ({status}): {said}", can_pass=status in _MENDABLE)

    def _scrubbed(self, text: str) -> str:
        """Providers repeat a key in their errors, and anything that they say may be stored and shown."""
        own = self._secrets
        given = [own["api_key"] or "", *own["headers"].values()]
        secrets = {*given, *(_SCHEME.sub("", value) for value in given), *_environment_secrets()}
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[masked]")
        return text.encode(errors="replace").decode()  # half of an emoji could not be stored


def _overrides_of_ambient_headers(key: str, own: Iterable[str]) -> dict[str, str]:
    """The OpenAI SDK adds headers from the environment to every request, wherever it goes."""
    names = [header for variable, header in _AMBIENT_HEADERS.items() if os.environ.get(variable)]
    names += re.findall(r"^\s*([^:\s]+)\s*:", os.environ.get("OPENAI_CUSTOM_HEADERS", ""), re.MULTILINE)
    carrying_the_key = {"authorization": f"Bearer {key}", "api-key": key, "x-api-key": key}
    given = {name.lower() for name in own}
    return {name: carrying_the_key.get(name.lower(), "") for name in names if name.lower() not in given}


def _environment_secrets() -> list[str]:
    return [os.environ[name] for name in os.environ if _SECRET_NAME.search(name) and len(os.environ[name]) >= 12]


def _refused_param(error: Exception) -> str | None:
    """Reasoning models take no temperature, and know the output limit by another name."""
    if getattr(error, "status_code", None) not in (400, 422):
        return None
    if "max_completion_tokens" in str(error) and "max_tokens" in str(error):
        return "max_tokens"
    return "temperature" if "temperature" in str(error).lower() else None
