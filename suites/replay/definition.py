"""A suite as its file defines it."""

import re
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StringConstraints, field_validator, model_validator

from tracegrade.monitors.definition import EvaluatorUse, Uses
from tracegrade.monitors.fields import Definition, Description, Name
from tracegrade.suites.plan import Gates
from tracegrade.suites.replay.templates import THREAD_NAMES, TURN_NAMES, names_in, require_known

HOOKS = ("setup", "verify", "teardown")

_DEFAULT_REQUEST = {"message": "{message}", "session_id": "{session_id}"}
_SOLE_MESSAGE = re.compile(r"(--?[\w-]+=)?\{messages?\}")

Seconds = Annotated[float, Field(gt=0, le=3600)]


def _command(names: tuple[str, ...]) -> AfterValidator:
    def checked(command: Any) -> Any:
        if command is None:
            return None
        is_list = isinstance(command, list) and all(isinstance(word, str) for word in command)
        if not (command and (is_list or isinstance(command, str))) or "\0" in "".join(command):
            raise ValueError("Give a list such as [python, agent.py], or a line for the shell")
        require_known(command, names)
        if isinstance(command, str) and (used := set(names_in(command)) & set(names)):
            variable = f"$TRACEGRADE_{min(used).upper()}"
            raise ValueError(f'Nothing is filled into a line for the shell. Write "{variable}", or give a list')
        for word in command if is_list else ():
            if {"message", "messages"} & set(names_in(word)) and not _SOLE_MESSAGE.fullmatch(word):
                raise ValueError("The message must be an argument of its own, so that it is never run as code")
        return command

    return AfterValidator(checked)


Hook = Annotated[Any, _command(THREAD_NAMES)]


class Hooks(Definition):
    setup: Hook = None
    verify: Hook = None
    teardown: Hook = None


class Agent(Definition):
    url: str | None = None
    command: Annotated[Any, _command(TURN_NAMES)] = None
    headers: dict[Annotated[str, StringConstraints(pattern=r"^[\w-]+$")], str] = Field(default_factory=dict, repr=False)
    request: Any = _DEFAULT_REQUEST
    response: str | None = "response"
    timeout_seconds: Seconds = 120
    start: Annotated[Any, _command(())] = None
    ready_url: str | None = None
    start_timeout_seconds: Seconds = 60

    @field_validator("url", "ready_url")
    @classmethod
    def _is_http(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "")
        if url is not None and (parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0):
            raise ValueError("Give an http or https URL, such as http://127.0.0.1:8000/chat")
        require_known(url, THREAD_NAMES)
        return url

    @field_validator("headers")
    @classmethod
    def _fit_in_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise ValueError("Each value must be one line of printable ASCII")
        require_known(headers, THREAD_NAMES)
        return headers

    @field_validator("request")
    @classmethod
    def _has_known_placeholders(cls, request: Any) -> Any:
        require_known(request, TURN_NAMES)
        return request

    @model_validator(mode="after")
    def _can_be_asked(self) -> Self:
        if (self.url is None) == (self.command is None):
            raise ValueError("Give either `url` or `command`")
        if self.command and (unused := self.model_fields_set & {"headers", "start", "ready_url"}):
            raise ValueError(f"`{min(unused)}` goes with `url`. A `command` is run afresh for each turn")
        if self.url and not {"message", "messages"} & set(names_in(self.request)):
            raise ValueError('The request would not hold the question. Put "{message}" or "{messages}" in it')
        return self

    @property
    def is_sent_history(self) -> bool:
        return "messages" in names_in([self.request, self.command])


class SuiteSettings(Hooks):
    """All but the threads."""

    name: Name
    description: Description = ""
    agent: Agent
    evalset: str | None = Field(None, min_length=1)
    queries: list[Annotated[str, StringConstraints(min_length=1)]] = Field(default_factory=list)
    evaluators: Uses = Field(default_factory=lambda: [EvaluatorUse(evaluator="tool_trajectory")])
    definitions: str | None = None
    min_pass_rate: Gates = Field(default_factory=Gates)
    trials: int = Field(1, ge=1, le=100)
    concurrency: int = Field(8, ge=1, le=256)
    trace_timeout_seconds: float = Field(20, ge=0, le=600)
    command_timeout_seconds: Seconds = 60

    @field_validator("min_pass_rate", mode="before")
    @classmethod
    def _as_gates(cls, rates: Any) -> Any:
        tags = dict(rates) if isinstance(rates, dict) else {"default": rates}
        if not all(type(rate) in (int, float) and 0 <= rate <= 1 for rate in tags.values()):
            raise ValueError(
                "Give a number from 0 to 1, such as 0.9, or one for each tag: {default: 0.9, regression: 1}"
            )
        return {"default": tags.pop("default", 1), "tags": tags}
