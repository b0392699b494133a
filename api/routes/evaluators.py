"""Built-in and custom evaluators."""

from typing import Annotated

from fastapi import APIRouter, Query

from tracegrade.api.context import Server
from tracegrade.monitors import catalogue, custom_evaluators
from tracegrade.monitors.catalogue import Evaluator
from tracegrade.monitors.custom_evaluators import CopyRequest, EvaluatorEdit, NewEvaluator
from tracegrade.monitors.preview import DraftPreviewRequest, Preview, PreviewRequest, preview
from tracegrade.store.paging import Page, PageRequest

router = APIRouter(prefix="/evaluators", tags=["Evaluators"])


@router.get("")
def list_evaluators(server: Server, page: Annotated[PageRequest, Query()]) -> Page[Evaluator]:
    """Built-in and custom evaluators, by name."""
    with server.database.read() as connection:
        return catalogue.list_evaluators(connection, page)


@router.post("", status_code=201)
def create_evaluator(server: Server, evaluator: NewEvaluator) -> Evaluator:
    """Save a judge or a code evaluator. Its placeholders or its source are checked now."""
    spec = evaluator.checked_spec()
    with server.database.write() as connection:
        return custom_evaluators.create_evaluator(connection, evaluator.name, spec)


@router.post("/preview")
async def preview_draft(server: Server, request: DraftPreviewRequest) -> Preview:
    """Run a judge or a code evaluator that is not saved on a stored trace, and store nothing."""
    return await preview(server.database, server.loader, server.evaluation, request.draft.name or "draft", request)


@router.get("/{name}")
def get_evaluator(server: Server, name: str) -> Evaluator:
    """One evaluator, with a JSON Schema of its params."""
    with server.database.read() as connection:
        return catalogue.entry_named(connection, name).view


@router.get("/{name}/versions")
def list_evaluator_versions(server: Server, name: str, page: Annotated[PageRequest, Query()]) -> Page[Evaluator]:
    """Each version as it was saved, newest first."""
    with server.database.read() as connection:
        return catalogue.list_versions(connection, name, page)


@router.post("/{name}/copy", status_code=201)
def copy_evaluator(server: Server, name: str, request: CopyRequest) -> Evaluator:
    """Save a judge or a code evaluator under a new name, to edit it."""
    with server.database.write() as connection:
        return custom_evaluators.copy_evaluator(connection, name, request)


@router.put("/{name}")
def replace_evaluator(server: Server, name: str, edit: EvaluatorEdit) -> Evaluator:
    """Replace a custom evaluator. Any change but of its description makes a new version."""
    with server.database.read() as connection:
        spec = custom_evaluators.edited_spec(connection, name, edit)
    with server.database.write() as connection:
        return custom_evaluators.replace_evaluator(connection, name, spec)


@router.delete("/{name}", status_code=204)
def delete_evaluator(server: Server, name: str) -> None:
    """Delete a custom evaluator that no monitor uses."""
    with server.database.write() as connection:
        custom_evaluators.delete_evaluator(connection, name)


@router.post("/{name}/preview")
async def preview_evaluator(server: Server, name: str, request: PreviewRequest) -> Preview:
    """Run an evaluator on a stored trace, and store no score."""
    return await preview(server.database, server.loader, server.evaluation, name, request)
