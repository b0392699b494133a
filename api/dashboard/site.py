"""Put the dashboard's pages and files on the application."""

from importlib import import_module
from pkgutil import iter_modules

from fastapi import APIRouter, FastAPI
from fastapi.staticfiles import StaticFiles

from tracegrade.api.dashboard import pages
from tracegrade.api.dashboard.rendering import STATIC


def page_routers() -> list[APIRouter]:
    return [import_module(f"{pages.__name__}.{module.name}").router for module in iter_modules(pages.__path__)]


def add_dashboard(app: FastAPI) -> None:
    for router in page_routers():
        app.include_router(router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=STATIC))
