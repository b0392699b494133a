"""Webhooks, and the log of what was sent to each."""

from typing import get_args

from fastapi import APIRouter, Request, Response

from tracegrade.api.context import Server
from tracegrade.api.dashboard.queries import query_as
from tracegrade.api.dashboard.rendering import page
from tracegrade.api.routes.webhooks import create_webhook
from tracegrade.monitors.alerts.alert import Kind
from tracegrade.monitors.webhooks.deliveries import DeliveryRequest, list_deliveries
from tracegrade.monitors.webhooks.management import NamedWebhook, get_webhook, list_webhooks
from tracegrade.store.paging import PageRequest

router = APIRouter()


@router.get("/alerts/webhooks")
def webhooks(request: Request, server: Server) -> Response:
    with server.database.read() as connection:
        found = list_webhooks(connection, query_as(PageRequest, request))
    return page(request, "webhooks/list.html", webhooks=found, kinds=get_args(Kind))


@router.get("/alerts/webhooks/{name}")
def webhook(request: Request, server: Server, name: str) -> Response:
    asked = query_as(DeliveryRequest, request)
    with server.database.read() as connection:
        found, log = get_webhook(connection, name), list_deliveries(connection, name, asked)
    return page(request, "webhooks/one.html", webhook=found, deliveries=log, asked=asked, kinds=get_args(Kind))


@router.post("/fragments/webhooks")
def new_webhook(request: Request, server: Server, definition: NamedWebhook) -> Response:
    """Its signing secret is in this reply, and at no address."""
    return page(request, "webhooks/made.html", webhook=create_webhook(server, definition))
