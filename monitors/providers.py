"""Stored providers. A key goes in, is encrypted, and never comes out."""

from collections.abc import Collection
from typing import Any

from pydantic import Field
from sqlalchemy import Connection, select

from tracegrade.evaluators.models import Price
from tracegrade.monitors.calibration.sources import note_sources
from tracegrade.monitors.fields import require_same_name
from tracegrade.monitors.monitor import monitors_using, names_of
from tracegrade.monitors.provider import NewProvider, Provider, ProviderEdit, ProviderSettings, route_of
from tracegrade.monitors.provider_health import HealthView, forget_trouble, health_of
from tracegrade.monitors.tables import providers
from tracegrade.store.errors import Conflict, Invalid, NotFound
from tracegrade.store.paging import Page, PageRequest, fetch_page
from tracegrade.store.vault import Sealed, Vault


class ProviderView(ProviderSettings):
    name: str
    has_api_key: bool
    has_aws_keys: bool
    header_names: list[str]
    price_in_use: Price | None = Field(description="Its own, or else the list price. With neither, calls are counted.")
    health: HealthView


def find_provider(connection: Connection, name: str) -> Provider | None:
    row = connection.execute(select(providers).where(providers.c.name == name)).first()
    return _provider(row) if row else None


def provider_named(connection: Connection, name: str) -> Provider:
    return _provider(_row(connection, name))


def provider_names(connection: Connection) -> list[str]:
    return list(connection.scalars(select(providers.c.name).order_by(providers.c.name)))


def secret_names(connection: Connection, name: str) -> list[str]:
    secrets = _row(connection, name).secrets
    fields = [field for field in secrets["fields"] if field != "headers"]
    return fields + [f"headers.{header}" for header in secrets["headers"]]


def list_providers(connection: Connection, page: PageRequest) -> Page[ProviderView]:
    def build(row: Any) -> ProviderView:
        return _view(connection, row)

    return fetch_page(connection, select(providers), [providers.c.name], page, build, descending=False)


def get_provider(connection: Connection, name: str) -> ProviderView:
    return _view(connection, _row(connection, name))


def create_provider(connection: Connection, vault: Vault, provider: NewProvider) -> ProviderView:
    if find_provider(connection, provider.name):
        raise Conflict(f"A provider named '{provider.name}' exists. Choose another name, or change that one with PUT.")
    connection.execute(providers.insert().values(name=provider.name, **_stored(provider, vault)))
    return get_provider(connection, provider.name)


def replace_provider(
    connection: Connection, vault: Vault, name: str, edit: ProviderEdit, following: Collection[str] = ()
) -> ProviderView:
    """`following` names the monitors that the caller goes on to edit or check, in the same transaction."""
    require_same_name(edit.name, name)
    row = _row(connection, name)
    left_out = [field for field in row.secrets["fields"] if field not in edit.model_fields_set]
    if left_out and edit.address() != _provider(row).address():
        raise Invalid(left_out[0], "A stored secret is never sent to a new address. Give it again, or clear it.")
    try:
        kept = {field: vault.open(row.secrets["sealed"])[field] for field in left_out}
    except Sealed:
        raise Invalid(left_out[0], "The stored one was encrypted under another secret. Give it again.") from None
    provider = NewProvider(**{**dict(edit), **kept, "name": name})
    connection.execute(providers.update().where(providers.c.name == name).values(**_stored(provider, vault)))
    forget_trouble(connection, name)  # which locks the monitors that use it
    users = monitors_using(connection, provider=name)
    for user in users:
        note_sources(connection, user.id, user.definition.evaluators)
    for user in (user for user in users if user.name not in following):
        uses = (use.params for use in user.definition.evaluators if use.params.get("provider") == name)
        if any(route_of(params.get("model") or edit.model) != route_of(edit.model) for params in uses):
            raise Invalid("model", f"Monitor '{user.name}' names a model of the present vendor. Edit it first.")
    return get_provider(connection, name)


def delete_provider(connection: Connection, name: str) -> None:
    _row(connection, name)
    if users := monitors_using(connection, provider=name):
        raise Conflict(f"Provider '{name}' is used by {names_of(users)}. Edit or delete those monitors first.")
    connection.execute(providers.delete().where(providers.c.name == name))
    forget_trouble(connection, name)


def _row(connection: Connection, name: str) -> Any:
    if (row := connection.execute(select(providers).where(providers.c.name == name)).first()) is None:
        raise NotFound(f"There is no provider named '{name[:128]}'.")
    return row


def _provider(row: Any) -> Provider:
    return Provider(name=row.name, health_name=row.name, sealed=row.secrets["sealed"], **row.settings)


def _stored(provider: NewProvider, vault: Vault) -> dict[str, Any]:
    values = provider.secret_values()
    secrets = {"sealed": vault.seal(values) if values else None, "fields": [*values], "headers": [*provider.headers]}
    return {"settings": provider.model_dump(include=set(ProviderSettings.model_fields)), "secrets": secrets}


def _view(connection: Connection, row: Any) -> ProviderView:
    return ProviderView(
        name=row.name,
        has_api_key="api_key" in row.secrets["fields"],
        has_aws_keys="aws_secret_access_key" in row.secrets["fields"],
        header_names=row.secrets["headers"],
        price_in_use=_provider(row).known_price(),
        health=health_of(connection, row.name).view(),
        **row.settings,
    )
