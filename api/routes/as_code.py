"""Providers, evaluators and monitors as one document."""

from time import time_ns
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
    with server.database.write() as connection:
        if query.dry_run:
            return as_code.rehearse(connection, server.vault, server.loader, configuration, time_ns())
        return as_code.apply(connection, server.vault, configuration, time_ns())


@router.get("/export")
def export(server: Server) -> Export:
    """Every provider, custom evaluator and monitor, in the form that `apply` takes, without secrets."""
    with server.database.read() as connection:
        return as_code.export(connection)
