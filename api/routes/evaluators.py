"""Built-in and custom evaluators."""

from typing import Annotated

from fastapi import APIRouter, Query

from tracegrade.api.context import Server
from tracegrade.monitors import catalogue
from tracegrade.monitors.catalogue import CustomEvaluator, Evaluator, EvaluatorEdit
from tracegrade.monitors.preview import Preview, PreviewRequest, preview
from tracegrade.store.paging import Page, PageRequest

router = APIRouter(prefix="/evaluators", tags=["Evaluators"])


@router.get("")
def list_evaluators(server: Server, page: Annotated[PageRequest, Query()]) -> Page[Evaluator]:
    """Built-in and custom evaluators, by name."""
    with server.database.read() as connection:
        return catalogue.list_evaluators(connection, page)


@router.post("", status_code=201)
def create_evaluator(server: Server, evaluator: CustomEvaluator) -> Evaluator:
    """Save a judge. Its placeholders are checked now."""
    with server.database.write() as connection:
        return catalogue.create_evaluator(connection, evaluator)


@router.get("/{name}")
def get_evaluator(server: Server, name: str) -> Evaluator:
    """One evaluator, with a JSON Schema of its params."""
    with server.database.read() as connection:
        return catalogue.get_evaluator(connection, name)


@router.put("/{name}")
def replace_evaluator(server: Server, name: str, edit: EvaluatorEdit) -> Evaluator:
    """Replace a custom evaluator. A new prompt or level makes a new version."""
    with server.database.write() as connection:
        return catalogue.replace_evaluator(connection, name, edit)


@router.delete("/{name}", status_code=204)
def delete_evaluator(server: Server, name: str) -> None:
    """Delete a custom evaluator that no monitor uses."""
    with server.database.write() as connection:
        catalogue.delete_evaluator(connection, name)


@router.post("/{name}/preview")
async def preview_evaluator(server: Server, name: str, request: PreviewRequest) -> Preview:
    """Run an evaluator on a stored trace, and store no score."""
    return await preview(server.database, server.loader, name, request)
