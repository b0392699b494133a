"""Work on a whole trace, done once for all of its targets: a trace may have thousands of model calls."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from tracegrade.collector.model import Trace
from tracegrade.evaluators.targets import Target
from tracegrade.evaluators.views.spans import Lacking

Value = TypeVar("Value")

_KNOWN: WeakKeyDictionary[Trace, dict[Hashable, Any]] = WeakKeyDictionary()


def once_per_trace(target: Target, key: Hashable, work: Callable[[], Value]) -> Value:
    """`work` may read the target's `trace` and `earlier`. What it returns must not refer to the trace."""
    known = _KNOWN.setdefault(target.trace, {})
    if key not in known or known[key][0] != target.earlier:
        try:
            known[key] = (target.earlier, work(), None)
        except Lacking as lacking:
            known[key] = (target.earlier, None, lacking.skip)
    value: Value
    _, value, skip = known[key]
    if skip:
        raise Lacking(skip)
    return value
