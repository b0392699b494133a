"""Providers: how each is doing, its form, and its test."""

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from tracegrade.api.context import Server
from tracegrade.api.dashboard.controls import controls, schema_of
from tracegrade.api.dashboard.queries import query_as
from tracegrade.api.dashboard.rendering import page
from tracegrade.api.routes.providers import test_provider
from tracegrade.evaluators.models import Price
from tracegrade.monitors.monitor import Monitor, select_monitors
from tracegrade.monitors.provider import ProviderSettings
from tracegrade.monitors.providers import ProviderView, get_provider, list_providers, secret_names
from tracegrade.store.paging import PageRequest

router = APIRouter()


@router.get("/providers")
def provider_list(request: Request, server: Server) -> HTMLResponse:
    with server.database.read() as connection:
        providers = list_providers(connection, query_as(PageRequest, request))
        users: dict[str | None, list[Monitor]] = {}
        for monitor in select_monitors(connection):
            for name in {use.provider_name for use in monitor.definition.evaluators}:
                users.setdefault(name, []).append(monitor)
    return page(request, "providers/list.html", providers=providers, users=users)


@router.get("/providers/new")
def new_provider(request: Request) -> HTMLResponse:
    return _form(request, None, [])


@router.get("/providers/{name}/edit")
def edit_provider(request: Request, server: Server, name: str) -> HTMLResponse:
    with server.database.read() as connection:
        return _form(request, get_provider(connection, name), secret_names(connection, name))


@router.post("/fragments/providers/{name}/test")
async def trial(request: Request, server: Server, name: str) -> HTMLResponse:
    return page(request, "providers/trial.html", trial=await test_provider(server, name))


def _form(request: Request, saved: ProviderView | None, secrets: list[str]) -> HTMLResponse:
    values = saved.model_dump(mode="json", exclude_none=True) if saved else {}
    fields = controls(schema_of(ProviderSettings), values)
    price = controls(schema_of(Price), values.get("price", {}), "price.")
    return page(request, "providers/form.html", saved=saved, secrets=secrets, fields=fields, price=price)
