"""YAML files that people type, read as JSON values, with errors that name the line.

Only what JSON would call a number, a boolean or null is one. `no`, `012`, `12:30` and dates are text, which a
pydantic field of another type converts. No error quotes a value, since it may be a secret.
"""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

Location = tuple[str | int, ...]
# Given a scalar's place, its text as written and what YAML makes of it: the value to take. May raise ValueError.
Interpreter = Callable[[Location, str, Any], Any]

_MAX_BYTES = 4 * 1024 * 1024
_MAX_DEPTH = 64
_MAX_REPEATED = 1_000_000  # characters that aliases may add
_NODE_WEIGHT = 10
_TOO_DEEP = f"This is nested more than {_MAX_DEPTH} deep, or an alias refers to itself."
_SPACING = "Check the indentation, and use plain spaces there and after a colon, not tabs or no-break spaces."
_QUOTE = "Text that holds ': ' or braces, or starts with a sign such as * or @, needs quotes or a | block."
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?\Z")
_WORDS = {"": None, "~": None} | {
    spell(word): json.loads(word) for word in ("true", "false", "null") for spell in (str.lower, str.title, str.upper)
}


class YamlError(Exception):
    """The message starts with the file and, where there is one, the line."""


@dataclass
class YamlFile:
    path: Path
    data: Any = None
    lines: dict[str, int] = field(default_factory=dict)
    unquoted: set[str] = field(default_factory=set)  # the fields that were read as a number or a boolean

    def place_of(self, field: str) -> str:
        """FILE:LINE of a field such as `monitors[0].filter`, or of the nearest thing around it."""
        while field and field not in self.lines:
            field = field[: max(field.rfind("."), field.rfind("["), 0)]
        return f"{self.path}:{self.lines[field]}" if field else str(self.path)


def read_yaml(path: Path, interpret: Interpreter = lambda _location, _written, value: value) -> YamlFile:
    document = YamlFile(path)
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise YamlError(f"{path}: The file is larger than 4 MiB.")
        _check_outline(content)
        if root := yaml.compose(content, yaml.CBaseLoader):
            document.data = _Reader(document, interpret).value(root, (), "", 0)
    except OSError as error:
        raise YamlError(f"{path}: {error.strerror}.") from None
    except yaml.reader.ReaderError as error:
        raise YamlError(f"{path}: At byte {error.position}: {error.reason}. Save the file as UTF-8 text.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        within = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        syntax = f"This is not YAML: {error.problem}{within}. {_SPACING} {_QUOTE}"
        raise YamlError(f"{path}:{line}: {error.problem if isinstance(error, _Refused) else syntax}") from None
    return document


def to_yaml(value: Any) -> str:
    """Text that `read_yaml` gives back as the same value. Such texts can be joined, as they have no end marker."""
    text = yaml.dump(value, Dumper=_Writer, sort_keys=False, allow_unicode=True, width=math.inf)
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text


class _Refused(yaml.MarkedYAMLError):
    def __init__(self, at: Any, problem: str) -> None:
        super().__init__(problem=problem, problem_mark=at.start_mark)


def _check_outline(content: bytes) -> None:
    """Refuse what would be costly to build, before anything is built."""
    size = repeated = documents = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, yaml.CBaseLoader):
        if getattr(event, "tag", None):
            raise _Refused(event, "Tags are not read. Put text that starts with ! in quotes.")
        match event:
            case yaml.ScalarEvent():
                sizes[event.anchor] = _NODE_WEIGHT + len(event.value)
                size += sizes[event.anchor]
            case yaml.CollectionStartEvent():
                opened.append((event.anchor, size))
                size += _NODE_WEIGHT
            case yaml.CollectionEndEvent():
                anchor, before = opened.pop()
                sizes[anchor] = size - before
            case yaml.AliasEvent():
                size += sizes.get(event.anchor, 0)
                repeated += sizes.get(event.anchor, 0)
            case yaml.DocumentStartEvent():
                documents += 1
        if documents > 1:
            raise _Refused(event, "A second document starts here. Remove the ---, and keep everything in one.")
        if len(opened) > _MAX_DEPTH:
            raise _Refused(event, _TOO_DEEP)
        if repeated > _MAX_REPEATED:
            raise _Refused(event, f"Aliases repeat more than {_MAX_REPEATED:,} characters.")


@dataclass
class _Reader:
    document: YamlFile
    interpret: Interpreter

    def value(self, node: yaml.Node, location: Location, field: str, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise _Refused(node, _TOO_DEEP)
        self.document.lines.setdefault(field, node.start_mark.line + 1)
        if isinstance(node, yaml.ScalarNode):
            return self._scalar(node, location, field)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*location, n), f"{field}[{n}]", depth + 1) for n, item in enumerate(node.value)]
        mapping = {}
        for name, (key, item) in _entries(node, depth).items():
            inner = f"{field}.{name}" if field else name
            self.document.lines[inner] = key.start_mark.line + 1
            mapping[name] = self.value(item, (*location, name), inner, depth + 1)
        return mapping

    def _scalar(self, node: yaml.ScalarNode, location: Location, field: str) -> Any:
        try:
            value = self.interpret(location, node.value, node.value if node.style else _plain(node.value))
        except ValueError as error:
            raise _Refused(node, f"{field}: {error}") from None
        if isinstance(value, int | float):
            self.document.unquoted.add(field)
        return value


def _plain(written: str) -> Any:
    if _NUMBER.match(written) and math.isfinite(number := json.loads(written)):
        return number
    return _WORDS.get(written, written)


def _entries(node: yaml.Node, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    """A mapping's keys and values by name, with those that `<<` merges into it."""
    if depth > _MAX_DEPTH:
        raise _Refused(node, _TOO_DEEP)
    if not isinstance(node, yaml.MappingNode):
        raise _Refused(node, "<< takes a mapping, or a list of them.")
    own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    for key, item in node.value:
        if not isinstance(key, yaml.ScalarNode) or (node.flow_style and item.value == "" and not item.style):
            raise _Refused(key, "Braces make a mapping of `key: value`. Put text such as {trace.input} in quotes.")
        if key.value == "<<" and not key.style:
            for source in item.value if isinstance(item, yaml.SequenceNode) else [item]:
                merged = _entries(source, depth + 1) | merged
        elif key.value in own:
            raise _Refused(key, f"This key is already on line {own[key.value][0].start_mark.line + 1}. Keep one.")
        else:
            own[key.value] = key, item
    return merged | own


class _Writer(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, text: str) -> yaml.ScalarNode:
        style = '"' if not text.replace("\n", "").isprintable() else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def number(self, number: float) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:float", repr(number))


_Writer.add_representer(str, _Writer.text)
_Writer.add_representer(float, _Writer.number)
_Writer.add_implicit_resolver("tag:yaml.org,2002:float", _NUMBER, list("-0123456789"))  # so the text 1e3 is quoted
