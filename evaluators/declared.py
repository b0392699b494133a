"""The params that a judge or a code evaluator declares for itself."""

import keyword
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    create_model,
    model_validator,
)

from tracegrade.evaluators.evaluator import Params

Base = TypeVar("Base", bound=Params)

_TYPES: dict[str, Any] = {
    "string": Annotated[str, StringConstraints(max_length=10_000)],
    "integer": int,
    "float": float,
    "boolean": bool,
    "array": Annotated[list[JsonValue], Field(max_length=1000)],
}


class Param(Params):
    type: Literal["string", "integer", "float", "boolean", "array", "enum"] = "string"
    description: str = Field("", max_length=500)
    default: JsonValue = Field(None, description="With none, the param is required.")
    minimum: float | None = None
    maximum: float | None = None
    values: list[str] | None = Field(None, min_length=1, max_length=100, description="The choices of an enum.")

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if (self.type == "enum") != (self.values is not None):
            raise ValueError("Give `values` with the type enum, and with no other")
        bounds = [bound for bound in (self.minimum, self.maximum) if bound is not None]
        if self.type == "integer" and not all(bound.is_integer() and abs(bound) < 1e15 for bound in bounds):
            raise ValueError("An integer's `minimum` and `maximum` are whole numbers of up to 15 digits")
        if self.type not in ("integer", "float") and (self.minimum, self.maximum) != (None, None):
            raise ValueError("Only an integer or a float has a minimum or a maximum")
        try:
            TypeAdapter(self.annotation() | None).validate_python(self.default, strict=True)
        except ValidationError as error:
            raise ValueError(f"The default does not fit the type {self.type}: {error.errors()[0]['msg']}") from None
        return self

    def annotation(self) -> Any:
        kind = Literal.__getitem__(tuple(self.values)) if self.values else _TYPES[self.type]
        return Annotated[kind, Field(ge=self.minimum, le=self.maximum)]


def _usable_as_a_variable(name: str) -> str:
    if not (name.isascii() and name.isidentifier() and name[0].isalpha()) or keyword.iskeyword(name):
        raise ValueError("Name a param like a Python variable: letters, digits and '_', starting with a letter")
    return name


ParamName = Annotated[str, StringConstraints(max_length=64), AfterValidator(_usable_as_a_variable)]
Declared = Annotated[dict[ParamName, Param], Field(max_length=30)]


def with_declared(base: type[Base], declared: Mapping[str, Param]) -> type[Base]:
    """`base` with a field for each. They go by alias, since pydantic keeps names such as `schema` for itself."""
    fields: dict[str, Any] = {
        f"declared_{name}": (
            param.annotation(),
            Field(
                ... if param.default is None else param.default,
                alias=name,
                title=name.replace("_", " ").title(),
                description=param.description,
            ),
        )
        for name, param in declared.items()
    }
    return create_model(base.__name__, __base__=base, **fields) if fields else base


def declared_values(params: Params) -> dict[str, Any]:
    fields = type(params).model_fields.items()
    return {str(field.alias): getattr(params, name) for name, field in fields if name.startswith("declared_")}
