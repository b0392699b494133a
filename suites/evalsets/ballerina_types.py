"""One turn of a *.evalset.json file. Ballerina's records for it are closed: an unknown key fails the whole file."""

from typing import Any, Literal, NotRequired

from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict

_closed = with_config(ConfigDict(extra="forbid"))
_Time = str | list[int | float]


@_closed
class RecordedCall(TypedDict):
    name: str
    arguments: NotRequired[dict[str, Any] | None]
    id: NotRequired[str | None]


@_closed
class RecordedMessage(TypedDict):
    role: Literal["system", "user", "assistant", "function"]
    content: NotRequired[str | None]
    name: NotRequired[str | None]
    id: NotRequired[str | None]
    toolCalls: NotRequired[list[RecordedCall] | None]


@_closed
class RecordedTool(TypedDict):
    name: str
    description: str
    parametersSchema: NotRequired[dict[str, Any] | None]


@_closed
class Iteration(TypedDict):
    history: list[RecordedMessage]
    output: RecordedMessage | str | list[RecordedMessage | str]
    startTime: _Time
    endTime: _Time


@_closed
class Recording(TypedDict, total=False):
    """Ballerina requires all but `toolCalls`. What is missing is filled in on export."""

    id: str
    userMessage: RecordedMessage
    iterations: list[Iteration]
    output: RecordedMessage | str  # a string is an error
    tools: list[RecordedTool]
    toolCalls: list[RecordedCall] | None
    startTime: _Time
    endTime: _Time
