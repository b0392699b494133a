"""Name the reason why a call to a judge failed, and say how to mend it.

litellm picks its exception classes by searching an error for words, which a quoted trace can hold.
So these functions look beneath them, at the HTTP response or the network's own error.
"""

import errno
import socket
import ssl
from collections.abc import Callable
from datetime import UTC, datetime
from urllib.parse import urlsplit

from tracegrade.evaluators.outcomes import Failure
from tracegrade.monitors.calling.refusal import Refusal, read_refusal
from tracegrade.monitors.provider import OLLAMA_ROUTES, Provider, route_of

FILTERED = "The provider's content filter refused the prompt."
TOO_LONG = "The prompt is too long for the model. Set the provider's context_tokens to what the model can read."

_OUTAGES = (408, 409, 424, 425)
_FILTER_CODES = {"content_filter", "content_policy_violation", "invalid_prompt"}
_FILTER_WORDS = r"content management policy|output blocked by content filtering|blocked by (our )?content filter"
_LENGTH_CODES = {"context_length_exceeded", "string_above_max_length", "exceed_context_size_error"}
_LENGTH_WORDS = (
    r"(prompt|input) is too long|(this model's )?maximum context length|exceed context limit|request too large for"
    r"|the input token count|exceeds the (available )?context (size|length|window)|longer than the context length"
)
_BILL_CODES = {"insufficient_quota", "billing_not_active", "billing_hard_limit_reached", "failed_precondition"}
_BILL_WORDS = r"your credit balance is too low|you have reached your specified (workspace )?api usage limits"
_KEY_CODES = {"invalid_api_key", "api_key_invalid"}
_KEY_WORDS = r"api key not valid|api key expired|incorrect api key"
_MODEL_CODES = {"model_not_found", "deploymentnotfound", "operationnotsupported", "unknown_model"}
_MODEL_WORDS = r"the provided model identifier is invalid|invocation of model id|invalid model (id|name)"
_QUOTED_CHARACTERS = 600


def failure_of(error: Exception, provider: Provider, prompt: str, sent: bool, scrub: Callable[[str], str]) -> Failure:
    import httpx

    def quoted(text: str) -> str:
        return " ".join(scrub(text).partition("\nTraceback")[0][:_QUOTED_CHARACTERS].split())

    if refusal := _refusal_in(error):
        reason, meaning, can_pass = _meaning(refusal, provider, prompt)
        explanation = f"{meaning} The provider said ({refusal.status}): {quoted(refusal.message)}"
        return Failure(reason, explanation, can_pass=can_pass, retry_after=refusal.retry_after if can_pass else None)
    causes = _causes(error)
    if any(isinstance(cause, TimeoutError | httpx.TimeoutException) for cause in causes):
        waited = "The judge gave no answer in time. Check that it is up, or raise the judge's timeout_seconds."
        return Failure("timeout", waited, can_pass=True)
    if trouble := _network_trouble(causes):
        return Failure("judge_unreachable", f"The judge could not be reached. {trouble}", can_pass=True)
    if sent:
        return not_a_chat_reply(provider)
    if "LLM Provider NOT provided" in str(error):
        unknown = f"litellm knows no vendor for the model '{provider.model}'. Write it as VENDOR/MODEL."
        return Failure("judge_rejected", unknown, can_pass=True)
    unsent = "No call was made. Check that the provider, or the server's environment, has the key and the address."
    return Failure("judge_rejected", f"{unsent} litellm said: {quoted(str(error))}", can_pass=True)


def not_a_chat_reply(provider: Provider) -> Failure:
    explanation = f"The judge's server did not answer with a chat reply. {_address_advice(provider)}"
    return Failure("judge_unreachable", explanation, can_pass=True)


def refused_param(error: Exception, prompt: str) -> str | None:
    """Reasoning models take no temperature, and know the output limit by another name."""
    status = getattr(error, "status_code", 0)  # litellm refuses some by itself, before any request
    refusal = _refusal_in(error) or Refusal(status, str(error), frozenset(), None)
    if refusal.status not in (400, 422):
        return None
    if refusal.says(r"max_tokens.{0,200}max_completion_tokens", prompt):
        return "max_tokens"
    # With the words after it, since a trace may well speak of the temperature.
    return "temperature" if refusal.says(r"temperature[\w '`=]{0,8}", prompt) else None


def _meaning(refusal: Refusal, provider: Provider, prompt: str) -> tuple[str, str, bool]:
    """The reason, its cause and mend, and whether it can pass."""
    status = refusal.status

    def tells_of(codes: set[str], words: str) -> bool:
        return bool(refusal.codes & codes) or refusal.says(words, prompt)

    if status == 413 or tells_of(_LENGTH_CODES, _LENGTH_WORDS):
        return "judge_context_exceeded", TOO_LONG, False
    if tells_of(_FILTER_CODES, _FILTER_WORDS):
        return "judge_content_filtered", FILTERED, False
    if status == 402 or tells_of(_BILL_CODES, _BILL_WORDS):
        return "judge_rejected", "The account is out of credit or quota. Check its billing.", True
    if status == 429:
        return "judge_unreachable", "The provider's rate limit was reached. Set the provider's limits below it.", True
    if status in (401, 403) or tells_of(_KEY_CODES, _KEY_WORDS):
        return "judge_rejected", "The key was refused. Check that it is current and may use this model.", True
    if tells_of(_MODEL_CODES, _MODEL_WORDS) or (status == 404 and refusal.says("model", "")):
        return "judge_rejected", f"The model '{provider.model}' is not on offer there. Check its name.", True
    if status in (404, 405, 410, 501) or status < 400:
        return "judge_rejected", f"No such model or chat API is at this address. {_address_advice(provider)}", True
    if status >= 500 or status in _OUTAGES:
        return "judge_unreachable", "The provider is down or overloaded.", True
    return "judge_rejected", "The judge refused the call.", False


def _address_advice(provider: Provider) -> str:
    route, path = route_of(provider.model), urlsplit(provider.api_base or "").path.rstrip("/")
    if provider.api_base and route in ("openai", "hosted_vllm", "lm_studio") and not path.endswith("/v1"):
        return "The api_base of an OpenAI-compatible server usually ends in /v1."
    if path and route in OLLAMA_ROUTES:
        return "Ollama's api_base has no path, as in http://127.0.0.1:11434."
    return f"Check the model's name, and that api_base is a server of the {route} API."


def _network_trouble(causes: list[BaseException]) -> str | None:
    import httpx

    for cause in reversed(causes):
        if isinstance(cause, socket.gaierror):
            return "Its host name was not found in DNS. Check the server's network, and the spelling of any api_base."
        if isinstance(cause, ssl.SSLCertVerificationError):
            return "Its TLS certificate is not trusted. Check the host name, or name your CA in SSL_CERT_FILE."
        if isinstance(cause, ssl.SSLError):
            return "The TLS handshake failed. If the server speaks plain HTTP, start api_base with http://."
        if isinstance(cause, OSError) and cause.errno == errno.ECONNREFUSED:
            return "Nothing is listening at its address. Start the model's server, or check the port in api_base."
    if any(isinstance(cause, OSError | httpx.TransportError) for cause in causes):
        return "The connection failed or broke off. Check the network, and the scheme and port in api_base."
    return None


def _refusal_in(error: Exception) -> Refusal | None:
    import httpx

    for cause in reversed(_causes(error)):
        if isinstance(cause, httpx.HTTPStatusError):
            response = cause.response
            return read_refusal(response.status_code, response.headers, response.text, datetime.now(UTC))
    return None


def _causes(error: BaseException) -> list[BaseException]:
    """From the outermost inward."""
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and not any(cause is seen for seen in causes):
        causes.append(cause)
    return causes
