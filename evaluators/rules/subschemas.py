"""Copy a JSON Schema into a form whose every reference is known, so that the work of applying it can be counted."""

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

from tracegrade.evaluators.rules.wording import brief

Node = dict[str, Any]

_ON_SAME_VALUE = frozenset(("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies"))
_ON_MEMBERS = frozenset(
    (
        *("properties", "patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames"),
        *("prefixItems", "items", "additionalItems", "unevaluatedItems", "contains"),
    )
)
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "dependencies")
_ASSERTIONS = frozenset(
    (
        *("type", "enum", "const", "pattern", "required", "dependentRequired", "uniqueItems", "multipleOf"),
        *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength"),
        *("minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties"),
    )
)
_MAX_DEPTH = 64
_MAX_SUBSCHEMAS = 10_000
_MAX_APPLIED = 2000


class UnusableSchema(ValueError):
    """The schema is not valid, or cannot be applied safely."""


class Subschemas:
    """`root` has only the keywords that decide validity, and all that it refers to is in its `$defs`."""

    def __init__(self, schema: Node, translate: Callable[[Node], Node]) -> None:
        self._source = schema
        self._translate = translate
        self._targets: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._has_inner_id = False
        self.nodes: list[Node] = []
        self.root: Node = self._copy(schema, 0)
        copies = [self._copy(target, 0) for target in self._targets]  # the list grows as references are met
        if copies and self._has_inner_id:
            raise UnusableSchema("a schema with a $ref may have an $id only at its top")
        self.root["$defs"] = {str(number): copy for number, copy in enumerate(copies)}
        if "$schema" in schema:
            self.root["$schema"] = schema["$schema"]
        sizes: dict[int, tuple[int, int]] = {}
        for node in self.nodes:
            self._measure(node, sizes, 0)

    def on_same_value(self, node: Node) -> list[Node]:
        found = [inner for keyword in node.keys() & _ON_SAME_VALUE for inner in _within(node, keyword)]
        if "$ref" in node and isinstance(target := self.root["$defs"][node["$ref"].rpartition("/")[2]], dict):
            found.append(target)
        # To learn what is unevaluated, the validator applies them all again.
        return found * 2 if "unevaluatedProperties" in node or "unevaluatedItems" in node else found

    def on_members(self, node: Node, value: Any) -> Iterator[tuple[Any, Any]]:
        """Each subschema with each member of the value to which it may apply."""
        if isinstance(value, dict):
            named = node.get("properties", {})
            for_any = _within(node, "patternProperties", "unevaluatedProperties")
            for name, member in value.items():
                yield named.get(name, node.get("additionalProperties")), member
                yield node.get("propertyNames"), name
                yield from ((inner, member) for inner in for_any)
        elif isinstance(value, list):
            for_any = _within(node, "additionalItems", "unevaluatedItems", "contains")
            for keyword in ("prefixItems", "items"):
                if isinstance(node.get(keyword), list):
                    yield from zip(node[keyword], value, strict=False)
                else:
                    for_any += _within(node, keyword)
            if "unevaluatedItems" in node:  # the validator tries each item once to mark it, and once to judge it
                for_any += _within(node, "unevaluatedItems", "contains")
            yield from ((inner, member) for member in value for inner in for_any or (None,))

    def _copy(self, node: Any, depth: int) -> Any:
        if not isinstance(node, dict | list):
            return node
        if depth > _MAX_DEPTH:
            raise UnusableSchema(f"it is nested more than {_MAX_DEPTH} levels deep")
        if isinstance(node, list):
            return [self._copy(inner, depth + 1) for inner in node]
        self._has_inner_id |= "$id" in node and node is not self._source
        copy: Node = {}
        for keyword, value in self._translate(node).items():
            if keyword in _ASSERTIONS:
                copy[keyword] = value
            elif keyword in _BY_NAME and isinstance(value, dict):
                copy[keyword] = {name: self._copy(inner, depth + 1) for name, inner in value.items()}
            elif keyword in _ON_SAME_VALUE or keyword in _ON_MEMBERS:
                copy[keyword] = self._copy(value, depth + 1)
            elif keyword == "$ref":
                copy[keyword] = f"#/$defs/{self._number(value)}"
            elif keyword in ("$dynamicRef", "$recursiveRef"):
                raise UnusableSchema(f"{keyword} is not supported")
        self.nodes.append(copy)
        if len(self.nodes) > _MAX_SUBSCHEMAS:
            raise UnusableSchema(f"it has more than {_MAX_SUBSCHEMAS:,} subschemas")
        return copy

    def _number(self, reference: Any) -> int:
        if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
            raise UnusableSchema(f"a $ref must point within the schema, as #/$defs/name does: {brief(str(reference))}")
        target: Any = self._source
        try:
            for step in unquote(reference).split("/")[1:]:
                target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            raise UnusableSchema(f"the $ref {brief(reference)} leads nowhere") from None
        if id(target) not in self._numbers:
            self._numbers[id(target)] = len(self._targets)
            self._targets.append(target)
        return self._numbers[id(target)]

    def _measure(self, node: Node, known: dict[int, tuple[int, int]], depth: int) -> tuple[int, int]:
        """How many subschemas apply to one value through this one, and the longest chain of them."""
        if id(node) not in known and depth <= _MAX_DEPTH:
            inner = [self._measure(each, known, depth + 1) for each in self.on_same_value(node)]
            known[id(node)] = 1 + sum(count for count, _ in inner), 1 + max((chain for _, chain in inner), default=0)
        if depth > _MAX_DEPTH or known[id(node)][1] > _MAX_DEPTH:
            raise UnusableSchema(f"its references go round in a circle, or more than {_MAX_DEPTH} deep")
        if known[id(node)][0] > _MAX_APPLIED:
            raise UnusableSchema(f"it applies more than {_MAX_APPLIED:,} subschemas to one value")
        return known[id(node)]


def _within(node: Node, *keywords: str) -> list[Node]:
    found: list[Any] = []
    for keyword in keywords:
        value = node.get(keyword)
        if keyword in _BY_NAME and isinstance(value, dict):
            found += value.values()
        else:
            found += value if isinstance(value, list) else [value]
    return [inner for inner in found if isinstance(inner, dict)]
