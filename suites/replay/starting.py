"""Start an HTTP agent for the length of a run."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from subprocess import DEVNULL, PIPE

import httpx

from tracegrade.suites.replay.agents import AgentFault
from tracegrade.suites.replay.commands import CannotRun, Commands, Running
from tracegrade.suites.replay.definition import Agent

_POLL_SECONDS = 0.05
_STOP_GROUP_AT_END_OF_INPUT = 'read -r line; kill -s TERM -- "-$1" && sleep 5 && kill -s KILL -- "-$1"'


@asynccontextmanager
async def started(agent: Agent, commands: Commands, client: httpx.AsyncClient) -> AsyncIterator[Running]:
    """Raises `AgentFault` unless it becomes ready."""
    if await _is_listening(agent):
        cause = "Something already listens at agent.url, so the suite would not test what agent.start runs. Stop it."
        raise AgentFault("agent_not_started", cause)
    try:
        async with commands.running(agent.start, {}) as running, _tied_to_this_process(running):
            deadline = time.monotonic() + agent.start_timeout_seconds
            while not (await _is_listening(agent) and await _says_ready(agent, client)):
                if code := running.process.returncode:  # with 0, it may have left the agent in the background
                    raise AgentFault("agent_not_started", f"agent.start exited with {code}. {running.last_words()}")
                if time.monotonic() > deadline:
                    late = f"The agent was not ready within start_timeout_seconds ({agent.start_timeout_seconds:g})."
                    raise AgentFault("agent_not_started", f"{late} {running.last_words()}")
                await asyncio.sleep(_POLL_SECONDS)
            yield running
    except CannotRun as error:
        raise AgentFault("agent_not_started", str(error)) from None


@asynccontextmanager
async def _tied_to_this_process(running: Running) -> AsyncIterator[None]:
    """Even if this process is killed, the agent must not keep its port from the next run."""
    command = ["sh", "-c", _STOP_GROUP_AT_END_OF_INPUT, "sh", str(running.process.pid)]
    guard = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True
    )
    try:
        yield
    finally:
        guard.kill()
        await guard.wait()


async def _is_listening(agent: Agent) -> bool:
    url = httpx.URL(str(agent.url))
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(url.host, url.port or url.scheme), 1)
    except OSError:
        return False
    writer.close()
    return True


async def _says_ready(agent: Agent, client: httpx.AsyncClient) -> bool:
    try:
        return agent.ready_url is None or (await client.get(agent.ready_url, timeout=2)).is_success
    except httpx.HTTPError:
        return False
