"""Where alerts are sent."""

from typing import Annotated

from fastapi import APIRouter, Query

from tracegrade.api.context import Server
from tracegrade.monitors.webhooks import deliveries, management
from tracegrade.monitors.webhooks.deliveries import WEBHOOKS, Delivery, DeliveryRequest
from tracegrade.monitors.webhooks.management import CreatedWebhook, NamedWebhook, WebhookEdit, WebhookView
from tracegrade.monitors.webhooks.sending import WebhookSender
from tracegrade.store.paging import Page, PageRequest

router = APIRouter(prefix="/webhooks", tags=["Alerts"])


@router.get("")
def list_webhooks(server: Server, page: Annotated[PageRequest, Query()]) -> Page[WebhookView]:
    """Webhooks, by name."""
    with server.database.read() as connection:
        return management.list_webhooks(connection, page)


@router.post("", status_code=201)
def create_webhook(server: Server, webhook: NamedWebhook) -> CreatedWebhook:
    """Store a webhook. It needs a `url`. That, its headers and its signing secret are never shown again."""
    with server.database.write() as connection:
        return management.create_webhook(connection, server.vault, webhook)


@router.get("/{name}")
def get_webhook(server: Server, name: str) -> WebhookView:
    """One webhook."""
    with server.database.read() as connection:
        return management.get_webhook(connection, name)


@router.put("/{name}")
def replace_webhook(server: Server, name: str, edit: WebhookEdit) -> WebhookView:
    """Replace a webhook. Its pending deliveries are tried again at once."""
    with server.database.write() as connection:
        return management.replace_webhook(connection, server.vault, name, edit, server.clock())


@router.delete("/{name}", status_code=204)
def delete_webhook(server: Server, name: str) -> None:
    """Delete a webhook, with its deliveries."""
    with server.database.write() as connection:
        WEBHOOKS.delete(connection, name)


@router.post("/{name}/test")
def test_webhook(server: Server, name: str) -> Delivery:
    """Send a test message now, and say how it went."""
    return WebhookSender(server.database, server.vault, server.clock).send_test(name)


@router.get("/{name}/deliveries")
def list_deliveries(server: Server, name: str, query: Annotated[DeliveryRequest, Query()]) -> Page[Delivery]:
    """Deliveries, newest first."""
    with server.database.read() as connection:
        return deliveries.list_deliveries(connection, name, query)


@router.post("/{name}/deliveries/{delivery_id}/retry")
def retry_delivery(server: Server, name: str, delivery_id: str) -> Delivery:
    """Queue a failed delivery again, under the same id."""
    with server.database.write() as connection:
        return deliveries.send_again(connection, name, delivery_id, server.clock())
