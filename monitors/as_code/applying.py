"""Make the server match a document: all of it, or none."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection

from tracegrade.collector.chunk_store import TraceLoader
from tracegrade.evaluators.code.spec import CodeSpec
from tracegrade.evaluators.judge.spec import JudgeSpec
from tracegrade.monitors.as_code.document import Configuration, NamedProvider
from tracegrade.monitors.catalogue import find_entry
from tracegrade.monitors.custom_evaluators import create_evaluator, replace_evaluator
from tracegrade.monitors.definition import MonitorDefinition, MonitorEdit
from tracegrade.monitors.estimate import Estimate, estimate
from tracegrade.monitors.fields import inside, validated
from tracegrade.monitors.management import completed, create_monitor, edit_monitor
from tracegrade.monitors.monitor import select_monitors
from tracegrade.monitors.provider import Credentials, NewProvider, Provider, ProviderSettings
from tracegrade.monitors.providers import (
    create_provider,
    find_provider,
    replace_provider,
)
from tracegrade.monitors.runs import latest_run
from tracegrade.monitors.tables import monitors
from tracegrade.monitors.webhooks.deliveries import WEBHOOKS
from tracegrade.monitors.webhooks.management import (
    NamedWebhook,
    changed_fields,
    create_webhook,
    replace_webhook,
)
from tracegrade.store.database import Database
from tracegrade.store.errors import Conflict, Invalid
from tracegrade.store.vault import Sealed, Vault


class Change(BaseModel):
    kind: Literal["provider", "evaluator", "monitor", "webhook"]
    name: str
    action: Literal["created", "updated", "unchanged"]
    fields: list[str] = Field([], description="Those that an update changes.")
    starts_run: bool = Field(False, description="Whether a monitor scores stored traces because of this.")
    estimate: Estimate | None = Field(None, description="In a dry run, of a new or re-running monitor with judges.")


class Applied(BaseModel):
    dry_run: bool
    changes: list[Change]


def apply(database: Database, vault: Vault, wanted: Configuration, now: int) -> Applied:
    specs = _checked_specs(wanted)
    with database.write() as connection:
        return Applied(dry_run=False, changes=_apply_all(connection, vault, wanted, specs, now))


def rehearse(database: Database, vault: Vault, loader: TraceLoader, wanted: Configuration, now: int) -> Applied:
    """Apply and undo, so that a dry run refuses exactly what the real one would."""
    specs = _checked_specs(wanted)
    with database.write() as connection, connection.begin_nested() as savepoint:
        changes = _apply_all(connection, vault, wanted, specs, now)
        resolved = {monitor.name: completed(connection, monitor) for monitor in wanted.monitors}
        savepoint.rollback()
    with database.read() as connection:
        for change in changes:
            if change.kind == "monitor" and (change.action == "created" or change.starts_run):
                definition, checks = resolved[change.name]
                if any(use.provider_name for use in definition.evaluators):
                    change.estimate = estimate(connection, loader, definition, checks, now)
    return Applied(dry_run=True, changes=changes)


def _checked_specs(wanted: Configuration) -> list[JudgeSpec | CodeSpec]:
    specs = []
    for index, evaluator in _numbered("evaluators", wanted.evaluators):
        with _at(f"evaluators[{index}]"):
            specs.append(evaluator.checked_spec())
    return specs


def _apply_all(
    connection: Connection, vault: Vault, wanted: Configuration, specs: list[JudgeSpec | CodeSpec], now: int
) -> list[Change]:
    # These are checked when their own turn comes, so an edit that is valid only as a whole goes through.
    following = {monitor.name for monitor in wanted.monitors}
    changes = []
    for index, provider in _numbered("providers", wanted.providers):
        with _at(f"providers[{index}]"):
            changes.append(_apply_provider(connection, vault, provider, following))
    for index, evaluator in enumerate(wanted.evaluators):
        with _at(f"evaluators[{index}]"):
            changes.append(_apply_evaluator(connection, evaluator.name, specs[index], following))
    for index, monitor in _numbered("monitors", wanted.monitors):
        with _at(f"monitors[{index}]"):
            changes.append(_apply_monitor(connection, monitor, now))
    for index, webhook in _numbered("webhooks", wanted.webhooks):
        with _at(f"webhooks[{index}]"):
            changes.append(_apply_webhook(connection, vault, webhook, now))
    return changes


def _numbered(section: str, objects: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    firsts: dict[str, int] = {}
    for index, each in enumerate(objects):
        if (first := firsts.setdefault(each.name, index)) != index:
            raise Invalid(f"{section}[{index}].name", f"{section}[{first}] has the same name. Keep one, or rename it.")
        yield index, each


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        with inside(place):
            yield
    except Conflict as conflict:
        raise Invalid(f"{place}.name", str(conflict)) from None


def _apply_provider(connection: Connection, vault: Vault, wanted: NamedProvider, following: Collection[str]) -> Change:
    if (stored := find_provider(connection, wanted.name)) is None:
        create_provider(connection, vault, validated(NewProvider, dict(wanted)))
        return Change(kind="provider", name=wanted.name, action="created")
    fields = [field for field in ProviderSettings.model_fields if getattr(stored, field) != getattr(wanted, field)]
    if fields := fields + _changed_secrets(vault, stored, wanted):
        replace_provider(connection, vault, wanted.name, wanted, following)
    return Change(kind="provider", name=wanted.name, action="updated" if fields else "unchanged", fields=fields)


def _changed_secrets(vault: Vault, stored: Provider, wanted: NamedProvider) -> list[str]:
    given = [field for field in Credentials.model_fields if field in wanted.model_fields_set]
    try:
        before = vault.open(stored.sealed) if stored.sealed else {}
    except Sealed:
        return given
    after = wanted.secret_values()
    return [field for field in given if before.get(field) != after.get(field)]


def _apply_evaluator(
    connection: Connection, name: str, spec: JudgeSpec | CodeSpec, following: Collection[str]
) -> Change:
    if (entry := find_entry(connection, name)) is None or entry.builtin:
        create_evaluator(connection, name, spec)
        return Change(kind="evaluator", name=name, action="created")
    if fields := [field for field, value in spec if getattr(entry.spec, field, None) != value]:
        replace_evaluator(connection, name, spec, following)
    return Change(kind="evaluator", name=name, action="updated" if fields else "unchanged", fields=fields)


def _apply_monitor(connection: Connection, wanted: MonitorDefinition, now: int) -> Change:
    name = wanted.name
    if not (found := select_monitors(connection, monitors.c.name == name, lock=True)):
        run = create_monitor(connection, wanted, now).last_run
        return Change(kind="monitor", name=name, action="created", starts_run=run is not None)
    before, (after, _) = found[0].definition, completed(connection, wanted)
    with suppress(Invalid):  # it may no longer fit an evaluator or a provider that has just been edited
        before, _ = completed(connection, before)  # a default that an upgrade added is no change
    if not (changed := {field: getattr(after, field) for field in after.changes_from(before)}):
        return Change(kind="monitor", name=name, action="unchanged")
    earlier = latest_run(connection, found[0])
    run = edit_monitor(connection, name, MonitorEdit(**changed), now).last_run
    starts_run = (run and run.id) != (earlier and earlier.id)
    return Change(kind="monitor", name=name, action="updated", fields=list(changed), starts_run=starts_run)


def _apply_webhook(connection: Connection, vault: Vault, wanted: NamedWebhook, now: int) -> Change:
    if (stored := WEBHOOKS.find(connection, wanted.name)) is None:
        create_webhook(connection, vault, wanted)  # a secret that it makes is not shown: this output ends up in logs
        return Change(kind="webhook", name=wanted.name, action="created")
    if fields := changed_fields(vault, stored, wanted):
        replace_webhook(connection, vault, wanted.name, wanted, now)
    return Change(kind="webhook", name=wanted.name, action="updated" if fields else "unchanged", fields=fields)
