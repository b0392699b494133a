"""Where judges' models are."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.concurrency import run_in_threadpool

from tracegrade.api.context import Server
from tracegrade.monitors import providers
from tracegrade.monitors.calling.client import LiteLlmClient
from tracegrade.monitors.calling.probe import Probe, try_provider
from tracegrade.monitors.provider import NewProvider, Provider, ProviderEdit
from tracegrade.monitors.provider_health import forget_trouble
from tracegrade.monitors.providers import ProviderView
from tracegrade.store.paging import Page, PageRequest

router = APIRouter(prefix="/providers", tags=["Providers"])


@router.get("")
def list_providers(server: Server, page: Annotated[PageRequest, Query()]) -> Page[ProviderView]:
    """Providers, by name."""
    with server.database.read() as connection:
        return providers.list_providers(connection, page)


@router.post("", status_code=201)
def create_provider(server: Server, provider: NewProvider) -> ProviderView:
    """Store a provider. Its key and headers are never shown again."""
    with server.database.write() as connection:
        return providers.create_provider(connection, server.vault, provider)


@router.get("/{name}")
def get_provider(server: Server, name: str) -> ProviderView:
    """One provider."""
    with server.database.read() as connection:
        return providers.get_provider(connection, name)


@router.put("/{name}")
def replace_provider(server: Server, name: str, edit: ProviderEdit) -> ProviderView:
    """Replace a provider. Judgements that failed on it are tried again at once."""
    with server.database.write() as connection:
        return providers.replace_provider(connection, server.vault, name, edit)


@router.post("/{name}/test")
async def test_provider(server: Server, name: str) -> Probe:
    """Make one small call, and explain a failure. If it works, judgements that failed on it are tried again at once."""

    def load() -> Provider:
        with server.database.read() as connection:
            return providers.provider_named(connection, name)

    def resume() -> None:
        with server.database.write() as connection:
            forget_trouble(connection, name)

    probe = await try_provider(LiteLlmClient(await run_in_threadpool(load), server.vault))
    if probe.ok:
        await run_in_threadpool(resume)
    return probe


@router.delete("/{name}", status_code=204)
def delete_provider(server: Server, name: str) -> None:
    """Delete a provider that no monitor uses."""
    with server.database.write() as connection:
        providers.delete_provider(connection, name)
