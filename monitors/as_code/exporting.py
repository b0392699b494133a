"""Write out what the server holds, in the shortest form that applies as no change."""

from contextlib import suppress
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Connection

from tracegrade.monitors.as_code.document import Export, LeftOut
from tracegrade.monitors.catalogue import all_entries
from tracegrade.monitors.checks import resolve_check
from tracegrade.monitors.definition import EvaluatorUse
from tracegrade.monitors.monitor import select_monitors
from tracegrade.monitors.providers import (
    provider_named,
    provider_names,
    secret_names,
)
from tracegrade.monitors.webhooks.management import (
    webhook_outlines,
)
from tracegrade.store.errors import Invalid


def export(connection: Connection) -> Export:
    """By name, without defaults or secrets."""
    names = sorted(provider_names(connection))
    custom = sorted((entry for entry in all_entries(connection) if not entry.builtin), key=lambda entry: entry.name)
    stored = sorted(select_monitors(connection), key=lambda monitor: monitor.name)
    outlines = webhook_outlines(connection)
    return Export(
        providers=[
            {"name": name} | _brief(provider_named(connection, name), "sealed", "health_name") for name in names
        ],
        evaluators=[{"name": each.name} | _brief(each.spec) for each in custom if isinstance(each.spec, BaseModel)],
        monitors=[
            _brief(monitor.definition)
            | {"evaluators": [_brief(_shortest(connection, use)) for use in monitor.definition.evaluators]}
            for monitor in stored
        ],
        webhooks=[{"name": name} | _brief(settings) for name, settings, _ in outlines],
        left_out=LeftOut(
            secrets={name: secrets for name in names if (secrets := secret_names(connection, name))},
            paused=[monitor.name for monitor in stored if monitor.paused],
            webhook_secrets={name: secrets for name, _, secrets in outlines},
        ),
    )


def _brief(model: BaseModel, *without: str) -> dict[str, Any]:
    return model.model_dump(mode="json", exclude_defaults=True, exclude=set(without))


def _shortest(connection: Connection, use: EvaluatorUse) -> EvaluatorUse:
    """Without whatever would be filled in just as it is."""

    def without(**update: Any) -> EvaluatorUse:
        shorter = use.model_copy(update=update)
        with suppress(Invalid):
            if resolve_check(connection, shorter).use == resolve_check(connection, use).use:
                return shorter
        return use

    use = without(name=None)
    use = without(level=None)
    for param in list(use.params):
        use = without(params={name: value for name, value in use.params.items() if name != param})
    return use
