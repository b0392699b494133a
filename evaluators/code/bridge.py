"""The views as the sandbox sees them: their public members, and nothing else of this process."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cache, lru_cache
from itertools import count
from typing import Any, NamedTuple, get_origin
from uuid import UUID

from pydantic_monty import ClassInstance, ClassType

from tracegrade.evaluators.views.members import members, present
from tracegrade.evaluators.views.spans import Lacking

MAX_OBJECTS = 300_000  # this process holds each one until the result is in, outside the sandbox's memory limit
_SHORT_TEXT = 200
_PLAIN = (str, int, float, bool, type(None))


class TooManyObjects(Exception):
    pass


class _Shape(NamedTuple):
    class_type: ClassType
    attributes: frozenset[str]
    methods: frozenset[str]
    sent_along: tuple[str, ...]
    is_record: bool


class Shared:
    """A view that every target of a trace is handed. Worked out anew for each, its totals would take quadratic time."""

    def __init__(self, view: object = None) -> None:
        self.view = view
        self.members: dict[str, Any] = {}


class Bridge:
    """Serves one result. Asking for a member is a round trip, so small ones that the source names go unasked."""

    def __init__(self, names_in_source: frozenset[str], shared: Shared) -> None:
        self._names_in_source = names_in_source
        self._shared = shared
        self.fault: Exception | None = None  # ends the run: code that caught it could give missing data a score
        self._ids = count(1)

    def raise_fault(self) -> None:
        if self.fault:
            raise self.fault

    def read(self, view: object, name: str, *, call: bool = False) -> Any:
        known = self._shared.members if view is self._shared.view else {}
        if name not in known:
            known[name] = getattr(view, name)() if call else getattr(view, name)
        return known[name]

    def expose(self, value: Any) -> Any:
        if type(value) in _PLAIN:
            return value
        if shape := _shape(value.__class__, self._names_in_source):
            if (number := next(self._ids)) > MAX_OBJECTS:
                self.fault = TooManyObjects()
                raise self.fault
            return _Exposed(value, shape, UUID(int=number), self)
        if isinstance(value, list | tuple):
            return [self.expose(item) for item in value]
        if isinstance(value, dict):
            return {key: self.expose(item) for key, item in value.items()}
        return str(value)


class _Class(ClassType):
    def get_type_hints(self) -> dict[str, Any]:
        return {}  # they name private members


class _Exposed(ClassInstance):
    def __init__(self, view: Any, shape: _Shape, id: UUID, bridge: Bridge) -> None:
        super().__init__(
            view, lazy_attrs=shape.attributes, allowed_methods=shape.methods, id=id, class_type=shape.class_type
        )
        self._shape = shape
        self._bridge = bridge
        self._answers: dict[object, Any] = {}

    def get_eager_attrs(self) -> dict[str, Any]:
        sent = {}
        for name in self._shape.sent_along:
            with suppress(Lacking):  # it is a skip only if the code goes on to read it
                value = self._bridge.read(self.value, name)
                if self._shape.is_record or not isinstance(value, str) or len(value) <= _SHORT_TEXT:
                    sent[name] = self._exposed(name, value)
        return sent

    def lookup_lazy_attrs(self, name: str) -> Any:
        if name not in self._shape.attributes:
            raise self.attr_error(name)
        return self._answer(name, lambda: self._bridge.read(self.value, name))

    def call_method(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if name not in self._shape.methods:
            raise self.attr_error(name)
        if any(type(each) not in _PLAIN for each in (*args, *kwargs.values())):
            raise TypeError(f"{name}() takes only text, numbers, booleans and None")
        method = getattr(self.value, name)
        _signature(self.value.__class__, name).bind(None, *args, **kwargs)  # a wrong call is the code's error, not ours
        if not (args or kwargs):
            return self._answer(name, lambda: self._bridge.read(self.value, name, call=True))
        return self._answer((name, args, *kwargs.items()), lambda: method(*args, **kwargs))

    def _answer(self, question: object, read: Callable[[], Any]) -> Any:
        try:
            return self._answers[question] if question in self._answers else self._exposed(question, read())
        except Exception as error:
            self._bridge.fault = error
            return None

    def _exposed(self, question: object, value: Any) -> Any:
        if question not in self._answers:
            self._answers[question] = self._bridge.expose(value)
        return self._answers[question]


@cache
def _signature(view: Any, method: str) -> inspect.Signature:
    return inspect.signature(getattr(view, method))


@lru_cache(maxsize=1024)
def _shape(view: Any, names_in_source: frozenset[str]) -> _Shape | None:
    if not (public := members(view)):
        return None
    attributes = {name: present(member.type) for name, member in public.items() if member.parameters is None}
    is_record = is_dataclass(view) or issubclass(view, tuple)  # sent whole, so that it prints and compares
    sent_along = tuple(
        name
        for name, hint in attributes.items()
        if is_record or (name in names_in_source and hint is not Any and not get_origin(hint))
    )
    return _Shape(_Class(view), frozenset(attributes), frozenset(public.keys() - attributes), sent_along, is_record)
