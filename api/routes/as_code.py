"""Providers, evaluators, monitors and webhooks as one document."""

from typing import Annotated

from fastapi import APIRouter, Query

from tracegrade.api.context import Server
from tracegrade.monitors.as_code import applying, exporting
from tracegrade.monitors.as_code.applying import Applied
from tracegrade.monitors.as_code.document import Configuration, Export
from tracegrade.monitors.fields import DryRun

router = APIRouter(tags=["As code"])


@router.post("/apply")
def apply(server: Server, configuration: Configuration, query: Annotated[DryRun, Query()]) -> Applied:
    """Create or update all of these, or none. Nothing is deleted. With `dry_run`, only say what would change."""
    if query.dry_run:
        return applying.rehearse(server.database, server.vault, server.loader, configuration, server.clock())
    return applying.apply(server.database, server.vault, configuration, server.clock())


@router.get("/export")
def export(server: Server) -> Export:
    """Every provider, custom evaluator, monitor and webhook, in the form that `apply` takes, without secrets."""
    with server.database.read() as connection:
        return exporting.export(connection)
