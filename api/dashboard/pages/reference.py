"""The interactive API reference."""

from fastapi import APIRouter, Request, Response

from tracegrade.api.dashboard.example_bodies import EXAMPLE_BODIES
from tracegrade.api.dashboard.operations import operations_of
from tracegrade.api.dashboard.rendering import page
from tracegrade.store.bulk import grouped
from tracegrade.store.errors import NotFound

router = APIRouter(prefix="/docs")


@router.get("")
def routes(request: Request, q: str = "") -> Response:
    found = [each for each in operations_of(request.app.openapi()) if each.mentions(q)]
    return page(request, "reference/routes.html", tags=grouped(found, lambda each: each.tag), q=q)


@router.get("/{operation_id}")
def route(request: Request, operation_id: str) -> Response:
    operation = next((each for each in operations_of(request.app.openapi()) if each.id == operation_id), None)
    if operation is None:
        raise NotFound(f"The API has no operation '{operation_id[:128]}'. /docs lists them all.")
    example = EXAMPLE_BODIES.get(operation_id, operation.least_body()) if operation.body_types else None
    return page(request, "reference/route.html", operation=operation, example=example)
