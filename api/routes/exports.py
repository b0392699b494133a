"""Results for other systems: as a file, and as OTLP events to stored destinations."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from tracegrade.api.context import Server
from tracegrade.monitors.exports import destinations, files
from tracegrade.monitors.exports.destinations import DestinationEdit, DestinationView, NewDestination
from tracegrade.monitors.exports.files import ExportRequest
from tracegrade.monitors.exports.formats import MEDIA_TYPES
from tracegrade.monitors.exports.outbox import DESTINATIONS
from tracegrade.store.paging import Page, PageRequest

router = APIRouter(tags=["Exports"])


@router.get("/monitors/{name}/scores/export", response_class=StreamingResponse)
def export_results(server: Server, name: str, query: Annotated[ExportRequest, Query()]) -> StreamingResponse:
    """A monitor's results as CSV or JSON Lines, newest trace first."""
    return StreamingResponse(
        files.export_results(server.database, name, query),
        media_type=MEDIA_TYPES[query.format],
        headers={"Content-Disposition": f'attachment; filename="{name}-scores.{query.format}"'},
    )


@router.get("/destinations")
def list_destinations(server: Server, page: Annotated[PageRequest, Query()]) -> Page[DestinationView]:
    """Destinations, by name."""
    with server.database.read() as connection:
        return destinations.list_destinations(connection, page)


@router.post("/destinations", status_code=201)
def create_destination(server: Server, destination: NewDestination) -> DestinationView:
    """Send results from now on to an OTLP/HTTP endpoint. It needs a `url`. That and its headers are never shown."""
    with server.database.write() as connection:
        return destinations.create_destination(connection, server.vault, destination)


@router.get("/destinations/{name}")
def get_destination(server: Server, name: str) -> DestinationView:
    """One destination, with how sending goes."""
    with server.database.read() as connection:
        return destinations.get_destination(connection, name)


@router.put("/destinations/{name}")
def replace_destination(server: Server, name: str, edit: DestinationEdit) -> DestinationView:
    """Replace a destination. What it is owed is tried again at once."""
    with server.database.write() as connection:
        return destinations.replace_destination(connection, server.vault, name, edit)


@router.delete("/destinations/{name}", status_code=204)
def delete_destination(server: Server, name: str) -> None:
    """Delete a destination, with what it is owed."""
    with server.database.write() as connection:
        DESTINATIONS.delete(connection, name)
