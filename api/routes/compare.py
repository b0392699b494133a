"""A service's versions, and how two of them compare."""

from typing import Annotated

from fastapi import APIRouter, Query

from tracegrade.api.context import Server
from tracegrade.monitors.compare import comparison, versions
from tracegrade.monitors.compare.comparison import Comparison
from tracegrade.monitors.compare.sides import CompareRequest
from tracegrade.monitors.compare.versions import Version, VersionRequest
from tracegrade.store.paging import Page

router = APIRouter(prefix="/services", tags=["Compare"])


@router.get("/{name:path}/versions")
def list_versions(server: Server, name: str, query: Annotated[VersionRequest, Query()]) -> Page[Version]:
    """Each version in each environment, oldest first. Replays are left out."""
    with server.database.read() as connection:
        return versions.list_versions(connection, name, query)


@router.get("/{name:path}/compare")
def compare_service(server: Server, name: str, query: Annotated[CompareRequest, Query()]) -> Comparison:
    """Two versions or time ranges side by side, with a verdict. By default, the latest version and the one before."""
    with server.database.read() as connection:
        return comparison.compare(connection, name, query)
