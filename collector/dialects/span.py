"""One stored span, decoded only as far as it is asked about."""

import base64
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Any

from msgspec import Struct

from tracegrade.collector.json_text import parse_json

# The name of an attribute, or a function that works the value out. Either may give None.
Source = str | Callable[["Span"], Any]

_JSON_OPENINGS = ('{"', '[{"', "[[", '["', '{\n  "', "[\n  {")
STATUS_ERROR = 2
_WITHHELD = ("", "__REDACTED__")


class Kind(StrEnum):
    AGENT = "agent"
    WORKFLOW = "workflow"
    LLM = "llm"
    TOOL = "tool"
    RETRIEVAL = "retrieval"
    EMBEDDING = "embedding"
    GUARDRAIL = "guardrail"
    OTHER = "other"


# For the code that sees every span: Python 3.11 takes ten times as long to find a member through its class.
AGENT, WORKFLOW, LLM, TOOL, RETRIEVAL, EMBEDDING, GUARDRAIL, OTHER = Kind


class Event(Struct):
    """A span event, or a log record joined to its span."""

    name: str
    time: int
    attributes: dict[str, Any]
    body: Any = None


class Span(Struct, eq=False):
    raw: Any
    id: bytes
    start: int
    end: int
    attributes: Any
    resource: Any
    scope: Any
    service: str
    kind: Kind = OTHER
    sources: Any = None  # where this span's convention, and then every other, keeps each fact
    parent: "Span | None" = None
    skew: int = 0  # add to this span's times to put them on the root's clock
    logs: Sequence[Any] = ()
    cut: bool = False  # set when reading finds content that the sender cut short
    _events: list[Event] | None = None

    @property
    def name(self) -> str:
        name: str = self.raw.name
        return name

    @property
    def events(self) -> list[Event]:
        if self._events is None:
            self._events = events = []
            for event in self.raw.events:
                events.append(Event(event.name, event.time_unix_nano, plain_attributes(event.attributes)))
            for record in self.logs:
                attributes = plain_attributes(record.attributes)
                name = record.event_name or attributes["event.name"]
                events.append(Event(name, log_time(record), attributes, plain(record.body)))
        return self._events

    def get(self, key: str) -> Any:
        return attribute(self.attributes, key) if key in self.attributes else None

    def text(self, key: str) -> str:
        """A string attribute, or "" if there is none."""
        return self.attributes[key].string_value if key in self.attributes else ""

    def first(self, sources: Sequence[Source]) -> Any:
        attributes = self.attributes
        for source in sources:
            if callable(source):
                if (value := source(self)) is not None:
                    return value
            elif source in attributes and (value := attribute(attributes, source)) is not None:
                return value
        return None

    def structured(self, value: Any) -> Any:
        """Parse a value that is a JSON object, array or string. JSON that stops short gives None and sets `cut`."""
        if not isinstance(value, str) or not value.startswith(("{", "[", '"')):
            return value
        try:
            return parse_json(value)
        except ValueError:
            if value.startswith(_JSON_OPENINGS):
                self.cut = True
                return None
            return value

    def indexed(self, prefix: str) -> list[Any] | None:
        """Rebuild the list that was flattened into `prefix`0.a, `prefix`0.b.0.c, `prefix`1.a and so on."""
        tree: dict[str, Any] = {}
        for key in self.attributes:
            if key.startswith(prefix):
                *path, leaf = key[len(prefix) :].split(".", 12)
                node = tree
                for step in path:
                    if not isinstance(node.get(step), dict):
                        node[step] = {}
                    node = node[step]
                node.setdefault(leaf, attribute(self.attributes, key))
        return _numbered(tree) or None if tree else None


def _numbered(node: dict[str, Any]) -> list[Any]:
    return [_relisted(node[key]) for key in sorted(sorted(filter(str.isdecimal, node)), key=len)]


def _relisted(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if any(map(str.isdecimal, node)):
        return _numbered(node)
    return {key: _relisted(value) if isinstance(value, dict) else value for key, value in node.items()}


def log_time(record: Any) -> int:
    return int(record.time_unix_nano or record.observed_time_unix_nano)


def attribute(attributes: Any, key: str) -> Any:
    """An attribute's value. One that is absent, empty or withheld by the sender is None."""
    if key not in attributes:
        return None
    stored = attributes[key]
    value = stored.string_value or stored.int_value or plain(stored)
    return None if value in _WITHHELD else value


def plain(value: Any) -> Any:
    """An OTLP AnyValue as a Python value. Bytes become base64 text, as in OTLP/JSON."""
    match value.WhichOneof("value"):
        case "array_value":
            return [plain(item) for item in value.array_value.values]
        case "kvlist_value":
            return {pair.key: plain(pair.value) for pair in value.kvlist_value.values}
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
        case None | "string_value_strindex":
            return None
        case field:
            return getattr(value, field)


def plain_attributes(attributes: Any) -> dict[str, Any]:
    return {key: (stored := attributes[key]).string_value or plain(stored) for key in sorted(attributes)}
