"""One turn of a *.evalset.json file. Ballerina's records for it are closed: an unknown key fails the whole file."""

from typing import Annotated, Any, Literal, NotRequired, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from tracegrade.monitors.fields import with_few_fields

_Item = TypeVar("_Item")
# Neither makes an error of each of a million faults.
_List = Annotated[list[_Item], Field(fail_fast=True)]
Closed = Annotated[_Item, BeforeValidator(with_few_fields)]

_closed = with_config(ConfigDict(extra="forbid"))
_Time = str | _List[int | float]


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
    toolCalls: NotRequired[_List[Closed[RecordedCall]] | None]


@_closed
class RecordedTool(TypedDict):
    name: str
    description: str
    parametersSchema: NotRequired[dict[str, Any] | None]


@_closed
class Iteration(TypedDict):
    history: _List[Closed[RecordedMessage]]
    output: Closed[RecordedMessage] | str | _List[Closed[RecordedMessage] | str]
    startTime: _Time
    endTime: _Time


@_closed
class Recording(TypedDict, total=False):
    """Ballerina requires all but `toolCalls`. What is missing is filled in on export."""

    id: str
    userMessage: Closed[RecordedMessage]
    iterations: _List[Closed[Iteration]]
    output: Closed[RecordedMessage] | str  # a string is an error
    tools: _List[Closed[RecordedTool]]
    toolCalls: _List[Closed[RecordedCall]] | None
    startTime: _Time
    endTime: _Time
