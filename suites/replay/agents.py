"""Put one turn to the agent, over HTTP or by running a command."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import httpx
from pydantic_core import from_json, to_json

from tracegrade.collector.json_text import as_text
from tracegrade.suites.replay.commands import MAX_REPLY_BYTES, CannotRun, Commands
from tracegrade.suites.replay.definition import Agent
from tracegrade.suites.replay.templates import fill

_STREAMS = ("text/event-stream", "application/x-ndjson", "application/jsonl", "application/stream+json")
_SHOWN_CHARACTERS = 500
_LIKELY_CAUSES = {
    400: "Check agent.request.",
    401: "Check agent.headers.",
    403: "Check agent.headers.",
    404: "Check the path of agent.url.",
    405: "Check the path of agent.url.",
    415: "Check agent.request.",
    422: "Check agent.request.",
    429: "Lower the suite's concurrency.",
}


class AgentFault(Exception):
    def __init__(self, reason: str, explanation: str) -> None:
        super().__init__(explanation.strip())
        self.reason = reason


@dataclass(frozen=True, slots=True)
class HttpAgent:
    agent: Agent
    client: httpx.AsyncClient

    async def ask(self, values: Mapping[str, Any], traceparent: str) -> str | None:
        """None if the answer is to be taken from the trace."""
        try:
            async with asyncio.timeout(self.agent.timeout_seconds):
                response, body = await self._post(values, traceparent)
        except TimeoutError:
            raise _timeout(self.agent) from None
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.InvalidURL) as error:
            address = httpx.URL(str(self.agent.url)).netloc.decode()
            mend = "Is it running? `agent.start` can start it."
            raise AgentFault("agent_unreachable", f"No connection to the agent at {address}: {error}. {mend}") from None
        except httpx.HTTPError as error:
            raise AgentFault("agent_error", f"The agent's reply broke off: {error or type(error).__name__}") from None
        status, text = response.status_code, body.decode(response.encoding or "utf-8", errors="replace")
        if not response.is_success:
            cause = "Redirects are not followed." if response.is_redirect else _LIKELY_CAUSES.get(status, "")
            reason = "agent_error" if response.is_server_error else "agent_refused"
            raise AgentFault(reason, f"The agent answered {status}. {cause}".strip() + f" {text[:_SHOWN_CHARACTERS]}")
        if _is_stream(response) or not text:
            return None
        return _answer(self.agent, _within_limit(body, text), [text])

    async def _post(self, values: Mapping[str, Any], traceparent: str) -> tuple[httpx.Response, bytes]:
        url = fill(self.agent.url, values, lambda value: quote(str(value), safe=""))
        content, media_type = _request(self.agent, values)
        headers = httpx.Headers({"content-type": media_type, "traceparent": traceparent})
        headers.update(fill(self.agent.headers, values, lambda value: quote(str(value), safe=" /:@")))
        body = bytearray()
        async with self.client.stream("POST", url, content=content, headers=headers) as response:
            async for chunk in response.aiter_bytes():  # to its end: the turn is not over until then
                if len(body) <= MAX_REPLY_BYTES:
                    body += chunk
        return response, bytes(body)


@dataclass(frozen=True, slots=True)
class CommandAgent:
    agent: Agent
    commands: Commands

    async def ask(self, values: Mapping[str, Any], traceparent: str) -> str | None:
        given, _ = _request(self.agent, values)
        try:
            async with self.commands.running(
                self.agent.command, values, variables={"TRACEPARENT": traceparent}, given=given + b"\n"
            ) as running:
                if (code := await running.exit_code(self.agent.timeout_seconds)) is None:
                    raise _timeout(self.agent)
                if code:
                    raise AgentFault("agent_error", f"The agent exited with {code}. {running.last_words()}")
                printed = running.printed()
        except CannotRun as error:
            raise AgentFault("agent_unreachable", str(error)) from None
        if not (text := _within_limit(printed, printed.decode("utf-8-sig", errors="replace")).strip()):
            return None
        return _answer(self.agent, text, [text, text.rpartition("\n")[2]])  # it may print its log first


def _request(agent: Agent, values: Mapping[str, Any]) -> tuple[bytes, str]:
    body = fill(agent.request, values)
    return (
        (body.encode(), "text/plain; charset=utf-8") if isinstance(body, str) else (to_json(body), "application/json")
    )


def _media_type(response: httpx.Response) -> str:
    return str(response.headers.get("content-type", "").partition(";")[0].strip().lower())


def _is_stream(response: httpx.Response) -> bool:
    media_type = _media_type(response)
    return media_type in _STREAMS or ("json" not in media_type and "transfer-encoding" in response.headers)


def _within_limit(body: bytes, text: str) -> str:
    if len(body) > MAX_REPLY_BYTES:
        raise AgentFault("reply_unreadable", "The agent's reply is over 4 MiB. `response: null` uses the trace's.")
    return text


def _answer(agent: Agent, text: str, maybe_json: list[str]) -> str | None:
    """What `response` points to in a JSON reply. A reply that is not JSON is the answer itself."""
    if agent.response is None:
        return None
    for candidate in maybe_json:
        try:
            document = from_json(candidate.removeprefix("\ufeff"))
        except ValueError:
            continue
        if isinstance(document, dict | list):
            return _at(document, agent.response)
        if isinstance(document, str) and candidate is text:
            return document
    return text


def _at(document: Any, path: str) -> str:
    value = document
    for step in filter(None, path.removeprefix("$").replace("[", ".").replace("]", "").split(".")):
        try:
            value = value[int(step)] if isinstance(value, list) else value[step]
        except (LookupError, TypeError, ValueError):
            has = f"has {', '.join(list(value)[:10])}" if isinstance(value, dict) and value else "ends"
            mend = "Set agent.response to where the answer is."
            raise AgentFault("reply_unreadable", f"The reply has no '{path}': at '{step}' it {has}. {mend}") from None
    return "" if value is None else as_text(value)


def _timeout(agent: Agent) -> AgentFault:
    return AgentFault("agent_timeout", f"The agent gave no answer within timeout_seconds ({agent.timeout_seconds:g}).")
