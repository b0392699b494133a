"""What the stored definitions share: names, strictness, and errors that point at a field."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    SecretStr,
    StringConstraints,
    ValidationError,
    WithJsonSchema,
    field_validator,
    model_validator,
)
from pydantic_core import to_json

from tracegrade.evaluators.suggestions import choices
from tracegrade.store.errors import Invalid

Model = TypeVar("Model", bound=BaseModel)

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=128)]
Description = Annotated[str, StringConstraints(max_length=2000)]
Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=256)]
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,128}$")]

_MOST_FIELDS = 200
_TRACE_ID = "^[0-9a-fA-F]{32}$"


def _trace_id(text: str) -> str:
    if not re.fullmatch(_TRACE_ID, text):
        raise ValueError("A trace id is 32 hex digits")
    return text.lower()


TraceId = Annotated[str, AfterValidator(_trace_id), WithJsonSchema({"type": "string", "pattern": _TRACE_ID})]


def with_few_fields(data: Any) -> Any:
    """For an object that refuses unknown fields. Each costs an error, and those that are left are enough."""
    return dict(islice(data.items(), _MOST_FIELDS)) if isinstance(data, dict) and len(data) > _MOST_FIELDS else data


class Definition(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    _with_few_fields = model_validator(mode="before")(staticmethod(with_few_fields))

    @field_validator("*", mode="before")
    @classmethod
    def _is_storable(cls, value: Any) -> Any:
        """JSON can spell half of a character, and any depth of nesting. Neither can be stored."""
        try:
            to_json(value, fallback=str)
        except ValueError:
            raise ValueError("It holds half of a surrogate pair, or is nested too deeply") from None
        return value


class DryRun(Definition):
    dry_run: bool = False


def validated(model: type[Model], data: Mapping[str, Any], at: str = "") -> Model:
    try:
        return model(**data)
    except ValidationError as error:
        # A misspelt field is also a missing one. The misspelling is the better clue.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        known = [field.alias or name for name, field in model.model_fields.items() if len(first["loc"]) == 1]
        raise Invalid(field_path((*([at] if at else []), *first["loc"])), mend(first, known)) from None


@contextmanager
def inside(field: str) -> Iterator[None]:
    """An `Invalid` that is raised here is about a part of this field."""
    try:
        yield
    except Invalid as invalid:
        raise Invalid(field_path((field, invalid.field)), invalid.message) from None


def field_path(location: Sequence[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).lstrip(".")


def mend(error: Mapping[str, Any], known_fields: Iterable[str] = ()) -> str:
    """Say what to do about one of pydantic's errors. The value is never repeated: it may be a key."""
    match error["type"]:
        case "extra_forbidden":
            return f"There is no such field. {choices(str(error['loc'][-1]), known_fields) or 'Remove it.'}"
        case "missing":
            return "This field is required."
        case "string_pattern_mismatch" if error["loc"][-1] == "name":
            return "Use letters, digits, '.', '_' and '-', and start with a letter or digit."
        case "timezone_aware" | "datetime_from_date_parsing" | "datetime_parsing":
            return "Give an RFC 3339 time with its offset, such as 2027-01-31T09:00:00Z."
    return str(error["msg"]).removeprefix("Value error, ").rstrip(".") + "."


def require_same_name(given: str | None, name: str) -> None:
    if given not in (None, name):
        raise Invalid("name", f"A name cannot be changed. Leave it out, or give '{name}'.")


def require_header_value(secret: SecretStr) -> None:
    text = secret.get_secret_value()
    if not (text.isascii() and text.isprintable()) or text != text.strip():
        raise ValueError("Give printable ASCII, with no line break and no space at either end")
