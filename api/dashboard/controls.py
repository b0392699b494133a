"""A JSON Schema's properties as form controls. `templates/controls.html` draws them, and `forms.js` reads them back."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel

from tracegrade.api.dashboard.formats import words

Kind = Literal["select", "number", "time", "line", "text", "lines", "json"]
Schema = Mapping[str, Any]

_LONGEST_LINE = 2000
_SPELLINGS = {"usd": "USD", "api": "API", "aws": "AWS", "id": "ID"}


@dataclass(frozen=True, slots=True)
class Control:
    name: str
    label: str
    hint: str
    kind: Kind
    text: str
    placeholder: str
    options: dict[str, str]  # JSON to its name
    is_required: bool
    saved: str | None  # the JSON to send while it is untouched
    empty: str | None  # the JSON to send if it is emptied; with none, the field is left out


@cache
def schema_of(model: type[BaseModel]) -> Schema:
    return model.model_json_schema()


def controls(
    schema: Schema,
    values: Mapping[str, Any],
    prefix: str = "",
    choices: Mapping[str, Sequence[str]] | None = None,
    resets: bool = False,
) -> dict[str, Control]:
    """`values` is JSON. What it lacks stays empty, and so goes on following the default.

    With `resets`, an emptied control sends its default, as a PATCH needs.
    """
    return {
        name: _control(schema, name, values, prefix, (choices or {}).get(name), resets) for name in schema["properties"]
    }


def _control(
    schema: Schema, name: str, values: Mapping[str, Any], prefix: str, choices: Sequence[Any] | None, resets: bool
) -> Control:
    field, is_required = schema["properties"][name], name in schema.get("required", ())
    arms = [arm for arm in field.get("anyOf", [field]) if arm.get("type") != "null"]
    shape = arms[0] if len(arms) == 1 else {}
    default = field.get("default")
    null_is_a_choice = len(arms) < len(field.get("anyOf", ())) and default is not None
    value = values.get(name, default if null_is_a_choice else None)
    if choices is None:
        choices = (True, False) if shape.get("type") == "boolean" else shape.get("enum")
    kind = _kind(shape, value) if choices is None else "select"
    usual = "" if null_is_a_choice or default in (None, [], {}) else _text(kind, default)
    return Control(
        name=prefix + name,
        label=_label(name),
        hint=field.get("description", "").replace("`", "").replace("Null ", "Empty "),
        kind=kind,
        text=_text(kind, value),
        placeholder=usual or {"lines": "One on each line", "json": _outline(shape, schema)}.get(kind, ""),
        options={} if choices is None else _options(choices, value, default, is_required),
        is_required=is_required,
        saved=json.dumps(value) if name in values else None,
        empty="null" if null_is_a_choice else json.dumps(default) if resets and not is_required else None,
    )


def _kind(shape: Schema, value: Any) -> Kind:
    """A value that a simpler control would garble gets one that can hold it."""
    match shape:
        case {"type": "integer" | "number"} if not isinstance(value, str):
            return "number"
        case {"type": "string", "format": "date-time"}:
            return "time"
        case {"type": "string"}:
            return "text" if shape.get("maxLength", 0) > _LONGEST_LINE or "\n" in (value or "") else "line"
        case {"type": "array", "items": {"type": "string"}}:
            return "lines" if all([item] == item.strip().splitlines() for item in value or ()) else "json"
    return "json"


def _outline(shape: Schema, schema: Schema) -> str:
    """What its JSON looks like, such as [{"name": …}]."""
    match shape:
        case {"$ref": reference}:
            return _outline(schema["$defs"][reference.rpartition("/")[2]], schema)
        case {"items": items}:
            return f"[{_outline(items, schema)}]"
        case {"properties": properties}:
            return "{" + ", ".join(f'"{name}": …' for name in properties) + "}"
        case {"additionalProperties": dict(each)}:
            return f'{{"…": {_outline(each, schema)}}}'
    return "…"


def _text(kind: Kind, value: Any) -> str:
    if value is None:
        return ""
    match kind:
        case "line" | "text":
            return str(value)
        case "lines":
            return "\n".join(value)
        case "time":
            return datetime.fromisoformat(value).astimezone(UTC).isoformat()[:19]
        case "number":
            return str(value).removesuffix(".0")
    return "" if value == {} else json.dumps(value, ensure_ascii=False)


def _options(choices: Sequence[Any], value: Any, default: Any, is_required: bool) -> dict[str, str]:
    def spelt(choice: Any) -> str:
        return ("Yes" if choice else "No") if isinstance(choice, bool) else str(choice)

    unset = "Choose" if is_required else "Not set" if default is None else f"Default ({spelt(default)})"
    return {"": unset} | {_text("select", each): spelt(each) for each in (*choices, value) if each is not None}


def _label(name: str) -> str:
    label = " ".join(_SPELLINGS.get(word, word) for word in words(name).split())
    return label[0].upper() + label[1:]
