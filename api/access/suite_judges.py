"""A suite run names its own judges, so it is the one way in which a `write` key can spend money."""

from collections.abc import Iterable

from tracegrade.api.access.keys import Caller
from tracegrade.collector.otlp.signals import Forbidden
from tracegrade.evaluators.judge.spec import JudgeSpec
from tracegrade.monitors.catalogue import find_entry
from tracegrade.monitors.definition import Uses
from tracegrade.store.database import Database


def refuse_own_models(database: Database, caller: Caller | None, lists: Iterable[Uses | None]) -> None:
    """Alone, `model` reaches every key in the server's environment. With a provider, its vendor's dearest model."""
    if caller is None or caller.role == "admin":
        return
    for name in {use.evaluator for uses in lists for use in uses or () if use.params.get("model") is not None}:
        with database.read() as connection:
            entry = find_entry(connection, name)
        if entry and isinstance(entry.spec, JudgeSpec):
            raise Forbidden(f"Only an admin key may choose a judge's model. Give '{name}' a provider and no model.")
