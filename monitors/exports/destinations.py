"""Stored destinations: the OTLP/HTTP endpoints that new results are sent to."""

from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from tracegrade.monitors.exports.outbox import DESTINATIONS, queued
from tracegrade.monitors.exports.tables import destinations
from tracegrade.monitors.fields import Name
from tracegrade.monitors.outbound.endpoint import EndpointEdit, EndpointView, edited_secrets
from tracegrade.store.paging import Page, PageRequest, fetch_page
from tracegrade.store.times import Timestamp
from tracegrade.store.vault import Vault


class DestinationSettings(BaseModel):
    monitors: list[Name] = Field([], max_length=1000, description="Only these monitors' results. Empty takes all.")
    explanations: bool = Field(True, description="Whether to send them. They can quote the trace.")


class DestinationEdit(EndpointEdit, DestinationSettings):
    def settings(self) -> dict[str, Any]:
        return self.model_dump(include=set(DestinationSettings.model_fields))


class NewDestination(DestinationEdit):
    name: Name


class DestinationView(DestinationSettings, EndpointView):
    state: Literal["ok", "failing"] = Field(description="By its last request.")
    error: str | None
    queued: int
    sent: int
    rejected: int = Field(description="Events that the receiver refused for good.")
    dropped: int = Field(description="Events that did not fit in the queue, or whose trace was deleted.")
    last_sent_at: Timestamp | None
    next_try_at: Timestamp | None


def list_destinations(connection: Connection, page: PageRequest) -> Page[DestinationView]:
    def build(row: Any) -> DestinationView:
        return destination_view(connection, row)

    return fetch_page(connection, select(destinations), [destinations.c.name], page, build, descending=False)


def get_destination(connection: Connection, name: str) -> DestinationView:
    return destination_view(connection, DESTINATIONS.named(connection, name))


def create_destination(connection: Connection, vault: Vault, new: NewDestination) -> DestinationView:
    DESTINATIONS.create(connection, vault, new.name, new.settings(), new.given_secrets())
    return get_destination(connection, new.name)


def replace_destination(connection: Connection, vault: Vault, name: str, edit: DestinationEdit) -> DestinationView:
    row = DESTINATIONS.named(connection, name)
    DESTINATIONS.replace(connection, vault, row, edit.settings(), edited_secrets(vault, row, edit))
    return get_destination(connection, name)


def destination_view(connection: Connection, row: Any) -> DestinationView:
    return DestinationView(
        **row._mapping,
        **row.settings,
        state="failing" if row.error else "ok",
        queued=queued(connection, row.id),
        next_try_at=row.wait_until or None,
    )
