"""Apply a JSON Schema that nobody vouches for. Nothing is fetched, and the work grows no faster than the value."""

from functools import lru_cache
from itertools import islice
from typing import Any

import jsonschema_rs
from pydantic_core import from_json

from tracegrade.collector.model import as_text
from tracegrade.evaluators.rules.subschemas import Node, Subschemas, UnusableSchema
from tracegrade.evaluators.rules.wording import brief

_MAX_CHARACTERS = 100_000
_MAX_PATTERNS = 100
_MAX_DEPTH = 400  # of subschemas applied within each other: the validator recurses on the thread's stack
_FREE_STEPS = 10_000
_STEPS_A_CHARACTER = 10
_MAX_COPIED = 5_000_000  # characters
_PATTERN_BYTES = 2 << 20  # shared among a schema's patterns, since compiled schemas are kept


class Schema:
    def __init__(self, schema: Node, *, from_vendor: bool) -> None:
        self._parts = Subschemas(schema, _standard_spelling if from_vendor else dict)
        self.patterns = [pattern for node in self._parts.nodes for pattern in _patterns(node)]
        if len(self.patterns) > _MAX_PATTERNS:
            raise UnusableSchema(f"it has more than {_MAX_PATTERNS} patterns")
        share = _PATTERN_BYTES // max(len(self.patterns), 1)
        linear = jsonschema_rs.RegexOptions(size_limit=share, dfa_size_limit=share // 2)
        try:
            self._validator = jsonschema_rs.validator_for(
                self._parts.root, offline=True, validate_formats=False, pattern_options=linear
            )
        except jsonschema_rs.ValidationError as error:
            if error.kind.name == "format":
                cause = "it may be malformed or too large, or use lookaround or a backreference"
                raise UnusableSchema(f"the pattern /{brief(str(error.instance))}/ does not compile: {cause}") from None
            raise UnusableSchema(_located(error)) from None
        except ValueError as error:
            raise UnusableSchema(brief(str(error))) from None
        self._size = len(as_text(self._parts.root))
        self._has_alternatives = any("anyOf" in node or "oneOf" in node for node in self._parts.nodes)

    def fault(self, value: Any) -> str | None:
        """The first way in which the value breaks the schema. Raises UnusableSchema if finding out would take long."""
        size = len(as_text(value))
        steps = self._steps(value, _FREE_STEPS + _STEPS_A_CHARACTER * size)
        if self._validator.is_valid(value):
            return None
        # An error holds a copy of the value and the subschema for each alternative that was tried.
        if self._has_alternatives and steps * (size + self._size) > _MAX_COPIED:
            return "it is too large to say where"
        try:
            self._validator.validate(value)
        except jsonschema_rs.ValidationError as error:
            return _located(error)
        return None

    def _steps(self, value: Any, allowed: int) -> int:
        """The most subschemas that the validator could apply. It cannot be interrupted, so they are counted first."""
        steps = 0
        pending = [(self._parts.root, value, 0)]
        while pending:
            node, value, depth = pending.pop()
            applied = [(inner, value) for inner in self._parts.on_same_value(node)]
            applied += islice(self._parts.on_members(node, value), 2 * allowed)
            steps += 1 + len(applied) // 2 + (len(value) // 100 if isinstance(value, str) else 0)
            if steps > allowed or depth > _MAX_DEPTH:
                raise UnusableSchema("it branches or nests too much on this value")
            pending += ((inner, member, depth + 1) for inner, member in applied if isinstance(inner, dict))
        return steps


def compiled(schema: Node, *, from_vendor: bool = False) -> Schema:
    """`from_vendor` also accepts the spellings of model APIs. Raises UnusableSchema."""
    text = as_text(schema)
    if len(text) > _MAX_CHARACTERS:
        raise UnusableSchema(f"it has more than {_MAX_CHARACTERS:,} characters")
    if isinstance(result := _compiled(text, from_vendor), str):
        raise UnusableSchema(result)
    return result


@lru_cache(maxsize=128)
def _compiled(text: str, from_vendor: bool) -> Schema | str:
    """A refusal is remembered too, since every call of a tool brings its schema again."""
    try:
        return Schema(from_json(text), from_vendor=from_vendor)
    except ValueError as error:
        return str(error)


def _standard_spelling(node: Node) -> Node:
    """Gemini's schemas follow OpenAPI: types in upper case, `nullable`, and numbers listed as strings."""
    node = {key: value for key, value in node.items() if value is not None or key == "const"}
    if "any_of" in node:
        node["anyOf"] = node.pop("any_of")
    if isinstance(kind := node.get("type"), str):
        node["type"] = kind = kind.lower().removeprefix("type.")
        if kind in ("any", "type_unspecified"):
            del node["type"]
        elif kind in ("integer", "number") and isinstance(listed := node.get("enum"), list):
            node["enum"] = [_number(each) for each in listed]
    for key in node.keys() & {"minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"}:
        node[key] = _number(node[key])
    return {"if": {"type": "null"}, "else": node} if node.pop("nullable", None) is True else node


def _number(value: Any) -> Any:
    try:
        return from_json(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _patterns(node: Node) -> list[str]:
    by_name = node.get("patternProperties")
    return [
        each for each in (node.get("pattern"), *(by_name if isinstance(by_name, dict) else ())) if isinstance(each, str)
    ]


def _located(error: jsonschema_rs.ValidationError) -> str:
    path = "/".join(map(str, error.instance_path))
    return f"at {brief(path)}, {brief(error.message)}" if path else brief(error.message)
