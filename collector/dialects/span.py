"""One stored span, decoded only as far as it is asked about."""

import base64
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from tracegrade.collector.json_text import parse_json

# The name of an attribute, or a function that works the value out. Either may give None.
Source = str | Callable[["Span"], Any]

_JSON_OPENINGS = ('{"', '[{"', "[[", '["', '{\n  "', "[\n  {")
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


class Event(NamedTuple):
    """A span event, or a log record joined to its span."""

    name: str
    time: int
    attributes: dict[str, Any]
    body: Any = None


class Span:
    __slots__ = (
        "attributes",
        "cut",
        "id",
        "kind",
        "logs",
        "parent",
        "raw",
        "resource",
        "scope",
        "service",
        "skew",
        "sources",
        "start",
    )

    kind: Kind
    sources: Any  # where this span's convention, and then every other, keeps each fact

    def __init__(self, raw: Any, resource: Any, scope: Any, service: str) -> None:
        self.raw = raw
        self.id: bytes = raw.span_id
        self.start: int = raw.start_time_unix_nano
        self.skew = 0  # add to this span's times to put them on the root's clock
        self.attributes = raw.attributes
        self.resource = resource
        self.scope = scope
        self.service = service
        self.parent: Span | None = None
        self.logs: Sequence[Any] = ()
        self.cut = False  # set when reading finds content that the sender cut short

    @property
    def name(self) -> str:
        return str(self.raw.name)

    @property
    def end(self) -> int:
        return int(self.raw.end_time_unix_nano)

    @property
    def events(self) -> list[Event]:
        events = [
            Event(event.name, event.time_unix_nano, plain_attributes(event.attributes)) for event in self.raw.events
        ]
        for record in self.logs:
            attributes = plain_attributes(record.attributes)
            name = record.event_name or attributes["event.name"]
            events.append(Event(name, log_time(record), attributes, plain(record.body)))
        return events

    def get(self, key: str) -> Any:
        return attribute(self.attributes, key) if key in self.attributes else None

    def text(self, key: str) -> str:
        """A string attribute, or "" if there is none."""
        return self.attributes[key].string_value if key in self.attributes else ""

    def first(self, sources: Sequence[Source]) -> Any:
        attributes = self.attributes
        for source in sources:
            if isinstance(source, str):
                if source in attributes and (value := attribute(attributes, source)) is not None:
                    return value
            elif (value := source(self)) is not None:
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
        return _numbered(tree) or None


def _numbered(node: dict[str, Any]) -> list[Any]:
    return [_relisted(node[key]) for key in sorted(filter(str.isdecimal, node), key=lambda key: (len(key), key))]


def _relisted(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if any(map(str.isdecimal, node)):
        return _numbered(node)
    return {key: _relisted(value) for key, value in node.items()}


def log_time(record: Any) -> int:
    return int(record.time_unix_nano or record.observed_time_unix_nano)


def attribute(attributes: Any, key: str) -> Any:
    """An attribute's value. One that is absent, empty or withheld by the sender is None."""
    if key not in attributes:
        return None
    stored = attributes[key]
    value = stored.string_value or plain(stored)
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
    return {key: attributes[key].string_value or plain(attributes[key]) for key in sorted(attributes)}
