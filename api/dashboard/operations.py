"""The OpenAPI document, as the API reference shows it."""

import json
from dataclasses import dataclass
from typing import Any

Schema = dict[str, Any]

_JSON = "application/json"
_BOUNDS = {
    "minimum": "from {}",
    "exclusiveMinimum": "over {}",
    "maximum": "up to {}",
    "maxLength": "up to {} characters",
    "maxItems": "up to {} items",
}
_BLANKS = {"string": "", "integer": 1, "number": 1, "boolean": False, "array": []}


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    type: str
    is_required: bool
    description: str
    limits: list[str]
    choices: list[str]
    default: str | None
    fields: list["Field"]


@dataclass(frozen=True, slots=True)
class Operation:
    method: str
    path: str
    spec: Schema
    schemas: dict[str, Schema]

    @property
    def id(self) -> str:
        return str(self.spec["operationId"])

    @property
    def tag(self) -> str:
        return str(self.spec.get("tags", ["Other"])[0])

    @property
    def description(self) -> str:
        return str(self.spec.get("description", self.spec["summary"]))

    @property
    def body_types(self) -> list[str]:
        return list(self.spec.get("requestBody", {}).get("content", ()))

    def mentions(self, words: str) -> bool:
        parameters = (each["name"] for each in self.spec.get("parameters", ()))
        text = " ".join((self.method, self.path, self.tag, self.id, self.description, *parameters)).lower()
        return all(word in text for word in words.lower().split())

    def parameters(self, place: str) -> list[Field]:
        return [
            self._field(each["name"], each["schema"], each["required"])
            for each in self.spec.get("parameters", ())
            if each["in"] == place
        ]

    def body(self) -> Field:
        return self._field("body", _json_schema(self.spec["requestBody"]), True)

    def replies(self) -> list[tuple[str, list[str], Field]]:
        """Each status, with its media types and its JSON."""
        return [
            (status, list(reply.get("content", ())), self._field(status, _json_schema(reply), True))
            for status, reply in self.spec["responses"].items()
        ]

    def least_body(self) -> Any:
        """The required fields, to be filled in."""
        return self._blank(_json_schema(self.spec["requestBody"]))

    def _blank(self, schema: Schema) -> Any:
        schema = self._options(schema)[0]
        if "enum" in schema:
            return schema["enum"][0]
        required = {name: self._blank(schema["properties"][name]) for name in schema.get("required", ())}
        return _BLANKS.get(schema.get("type", ""), required)

    def _field(self, name: str, schema: Schema, is_required: bool, within: tuple[str, ...] = ()) -> Field:
        first = self._options(schema)[0]
        choices = ["true", "false"] if first.get("type") == "boolean" else first.get("enum", [])
        default = schema.get("default")
        return Field(
            name,
            self._type(schema),
            is_required,
            schema.get("description", ""),
            [phrase.format(f"{first[key]:,.10g}") for key, phrase in _BOUNDS.items() if first.get(key, 2**53) < 2**53],
            list(map(str, choices)),
            None if default in (None, "", [], {}) else default if isinstance(default, str) else json.dumps(default),
            self._members(schema, within),
        )

    def _members(self, schema: Schema, within: tuple[str, ...]) -> list[Field]:
        """Of the object that this is, or is a list or map of. One that holds its own kind is not opened again."""
        for option in self._options(schema):
            if "properties" in option and option["title"] not in within:
                required, inside = option.get("required", ()), (*within, option["title"])
                return [self._field(key, each, key in required, inside) for key, each in option["properties"].items()]
            inner = option.get("items") or option.get("additionalProperties")
            if isinstance(inner, dict) and "$ref" in json.dumps(inner):
                return self._members(inner, within)
        return []

    def _type(self, schema: Schema) -> str:
        def name(option: Schema) -> str:
            if "properties" in option:
                return str(option["title"])
            if option.get("items"):
                return f"list of {self._type(option['items'])}"
            if isinstance(values := option.get("additionalProperties"), dict):
                return f"map to {self._type(values)}"
            return "date-time" if option.get("format") == "date-time" else str(option.get("type", "any"))

        return " or ".join(dict.fromkeys(map(name, self._options(schema))))

    def _options(self, schema: Schema) -> list[Schema]:
        """What it may be, with references followed."""
        if "$ref" in schema:
            return self._options(self.schemas[schema["$ref"].rpartition("/")[2]])
        alternatives = schema.get("anyOf") or schema.get("oneOf")
        return [option for each in alternatives for option in self._options(each)] if alternatives else [schema]


def operations_of(document: Schema) -> list[Operation]:
    return [
        Operation(method.upper(), path, spec, document["components"]["schemas"])
        for path, methods in document["paths"].items()
        for method, spec in methods.items()
    ]


def _json_schema(holder: Schema) -> Schema:
    return dict(holder.get("content", {}).get(_JSON, {}).get("schema", {}))
