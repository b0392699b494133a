"""Providers, evaluators and monitors as one document."""

from typing import Annotated

from fastapi import APIRouter, Query

from tracegrade.api.context import Server
from tracegrade.monitors import as_code
from tracegrade.monitors.as_code import Applied, Configuration, Export
from tracegrade.monitors.fields import DryRun

router = APIRouter(tags=["As code"])


@router.post("/apply")
def apply(server: Server, configuration: Configuration, query: Annotated[DryRun, Query()]) -> Applied:
    """Create or update all of these, or none. Nothing is deleted. With `dry_run`, only say what would change."""
    if query.dry_run:
        return as_code.rehearse(server.database, server.vault, server.loader, configuration, server.clock())
    return as_code.apply(server.database, server.vault, configuration, server.clock())


@router.get("/export")
def export(server: Server) -> Export:
    """Every provider, custom evaluator and monitor, in the form that `apply` takes, without secrets."""
    with server.database.read() as connection:
        return as_code.export(connection)
