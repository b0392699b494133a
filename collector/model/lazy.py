"""`functools.cached_property`, without the lock that Python 3.11 shares between all instances of a class."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class lazy(Generic[Value]):
    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self._name = compute.__name__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        value = self._compute(instance)
        setattr(instance, self._name, value)  # touching `__dict__` would slow every later read of an attribute
        return value
