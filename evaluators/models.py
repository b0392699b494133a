"""List prices and context sizes, from the table that litellm ships. Importing litellm itself would take seconds."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import msgspec
from pydantic import Field

from tracegrade.evaluators.evaluator import Params

_TABLE = "litellm/model_prices_and_context_window_backup.json"
_MILLION = 1_000_000
_RELEASE_DATE = re.compile(r"-(\d{4}-\d\d-\d\d|\d{8})$")
_LONG_INPUT_RATE = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")
# Other spellings of the same model from the same seller.
_RESPELLINGS = (
    (re.compile(r"^(openai|anthropic|groq|mistral|deepseek):"), r"\1/"),
    (re.compile(r"^(gemini/)?models/"), "gemini/"),
    (re.compile(r"^ollama_chat/"), "ollama/"),
    (re.compile(r"^(\w+)/(converse|invoke|responses)/"), r"\1/"),
    (re.compile(r"^((?:openai/)?ft:[^:]+):.*"), r"\1"),  # a fine-tuned model is listed without its owner and id
)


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
    long_input_prices: tuple[tuple[int, Price], ...] = ()  # each for a request of more input tokens than its number

    def price_for(self, input_tokens: int) -> Price | None:
        dearer = {above: price for above, price in self.long_input_prices if input_tokens > above}
        return dearer[max(dearer)] if dearer else self.price


@lru_cache(maxsize=1024)
def model_facts(model: str) -> ModelFacts:
    """A price is that of this very release from this very seller. A context size may be the model's anywhere."""
    for spelling, usual in _RESPELLINGS:
        model = spelling.sub(usual, model)
    entry = _sellers_entry(model)
    tiers = filter(None, map(_LONG_INPUT_RATE.fullmatch, entry))
    long_input = tuple((int(tier[2]) * 1000, price) for tier in tiers if (price := _price(entry, tier[1])))
    return ModelFacts(_price(entry), _context_tokens(model), long_input)


def _sellers_entry(model: str) -> dict[str, Any]:
    """The table lists some sellers' models without the seller in front."""
    if entry := _entry(model):
        return entry
    seller, _, name = model.partition("/")
    entry = _entry(name)
    listed_seller = entry.get("litellm_provider", "").partition("-")[0]
    return entry if listed_seller in (seller, f"{seller}_converse", f"{seller}_chat") else {}


def _price(entry: dict[str, Any], tier: str = "") -> Price | None:
    keys = ("input_cost_per_token", "output_cost_per_token", "cache_read_input_token_cost")
    rates = (entry.get(key + tier, entry.get(key)) for key in keys)
    # The table also writes 0 for a price that it does not know, or that is not by the token.
    reading, writing, cached = (round(rate * _MILLION, 9) if rate else None for rate in rates)
    return Price(input=reading, output=writing, cached_input=cached) if reading and writing else None


def _context_tokens(model: str) -> int | None:
    parts = model.split("/")
    names = ["/".join(parts[start:]) for start in range(len(parts))]
    names += [_RELEASE_DATE.sub("", name) for name in names]
    sizes = (_entry(name).get("max_input_tokens") for name in names)
    return next((int(size) for size in sizes if isinstance(size, int | float)), None)


def _entry(name: str) -> dict[str, Any]:
    return msgspec.json.decode(_table().get(name, b"{}"), type=dict[str, Any])


@cache
def _table() -> dict[str, msgspec.Raw]:
    text = Path(str(distribution("litellm").locate_file(_TABLE))).read_bytes()
    return msgspec.json.decode(text, type=dict[str, msgspec.Raw])
