"""List prices and context sizes, from the table that litellm ships. Importing litellm itself would take seconds."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import distribution
from typing import Any

import msgspec
from pydantic import Field

from tracegrade.evaluators.evaluator import Params

_TABLE = "litellm/model_prices_and_context_window_backup.json"
_MILLION = 1_000_000
_RELEASE_DATE = re.compile(r"-(\d{4}-\d\d-\d\d|\d{8})$")


class Price(Params):
    """US dollars for a million tokens."""

    input: float = Field(ge=0, le=_MILLION)
    output: float = Field(ge=0, le=_MILLION)
    cached_input: float | None = Field(None, ge=0, le=_MILLION, description="By default, the same as `input`.")

    def cost(self, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> float:
        """`cached_tokens` are among the `input_tokens`."""
        cached = 0 if self.cached_input is None else min(cached_tokens, input_tokens)
        reading = (input_tokens - cached) * self.input + cached * (self.cached_input or 0)
        return (reading + output_tokens * self.output) / _MILLION


@dataclass(frozen=True, slots=True)
class ModelFacts:
    price: Price | None = None
    context_tokens: int | None = None


class _Entry(msgspec.Struct):
    input_cost_per_token: Any = None
    output_cost_per_token: Any = None
    cache_read_input_token_cost: Any = None
    max_input_tokens: Any = None


@lru_cache(maxsize=1024)
def model_facts(model: str) -> ModelFacts:
    """Tries the name as given, then without each leading `vendor/`, then without a release date."""
    parts = model.split("/")
    names = ["/".join(parts[start:]) for start in range(len(parts))]
    names += [_RELEASE_DATE.sub("", name) for name in names]
    if (entry := next(filter(None, map(_table().get, names)), None)) is None:
        return ModelFacts()
    rates = (entry.input_cost_per_token, entry.output_cost_per_token, entry.cache_read_input_token_cost)
    reading, writing, cached = (None if rate is None else round(rate * _MILLION, 9) for rate in rates)
    price = None if reading is None or writing is None else Price(input=reading, output=writing, cached_input=cached)
    return ModelFacts(price, entry.max_input_tokens if isinstance(entry.max_input_tokens, int) else None)


@cache
def _table() -> dict[str, _Entry]:
    return msgspec.json.decode(distribution("litellm").locate_file(_TABLE).read_bytes(), type=dict[str, _Entry])
