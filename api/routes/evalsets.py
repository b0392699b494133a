"""Evalsets and their threads."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Path, Query, Request, Response
from pydantic import Field

from tracegrade.api.context import Server
from tracegrade.monitors.fields import Definition, Label, Name, require_same_name
from tracegrade.store.errors import Invalid
from tracegrade.store.paging import Page, PageRequest
from tracegrade.suites.evalsets import storage
from tracegrade.suites.evalsets.ballerina import is_ballerina
from tracegrade.suites.evalsets.capture import Capture, capture
from tracegrade.suites.evalsets.files import Format, evalset_bytes, format_named, read_upload
from tracegrade.suites.evalsets.json_documents import evalset_from_document
from tracegrade.suites.evalsets.model import MAX_THREADS, Evalset, Thread
from tracegrade.suites.evalsets.sources import CaptureRequest, find_sources
from tracegrade.suites.evalsets.storage import EvalsetSummary, ThreadRequest
from tracegrade.suites.evalsets.typed import thread_from

router = APIRouter(prefix="/evalsets", tags=["Evalsets"])

_MEDIA_TYPES = {
    "ballerina": "application/json",
    "json": "application/json",
    "yaml": "application/yaml",
    "csv": "text/csv",
}
_FILE: dict[str, Any] = {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}

NewName = Annotated[Name, Path()]
EvalsetBody = Annotated[dict[str, Any], Body(description="An `Evalset`, its short form, or a Ballerina document.")]
ThreadBody = Annotated[dict[str, Any], Body(description="A `Thread`, or its short form.")]


class ExportOptions(Definition):
    format: Format = "ballerina"


class ImportOptions(Definition):
    format: Format = Field("json", description="The two kinds of JSON are told apart by content.")
    file_name: str | None = Field(None, description="In place of `format`: its ending gives the format.")
    replace: bool = False


class Review(Definition):
    threads: list[Label] = Field(min_length=1, max_length=MAX_THREADS)


async def _content(request: Request) -> bytes:
    return await request.body()


@router.get("")
def list_evalsets(server: Server, page: Annotated[PageRequest, Query()]) -> Page[EvalsetSummary]:
    """Evalsets by name, with counts in place of their threads."""
    with server.database.read() as connection:
        return storage.list_evalsets(connection, page)


@router.post("", status_code=201)
def create_evalset(server: Server, document: EvalsetBody) -> Evalset:
    """Store an evalset."""
    evalset = evalset_from_document(document)
    with server.database.write() as connection:
        storage.create_evalset(connection, evalset, server.clock())
    return evalset


@router.get("/{name}")
def get_evalset(server: Server, name: str) -> Evalset:
    """One evalset, whole."""
    with server.database.read() as connection:
        return storage.get_evalset(connection, name)


@router.put("/{name}")
def replace_evalset(server: Server, name: NewName, document: EvalsetBody) -> Evalset:
    """Replace an evalset. A thread that leaves out `reviewed` stays as it was."""
    evalset = evalset_from_document(document, name)
    if not is_ballerina(document):
        require_same_name(evalset.name, name)
    with server.database.write() as connection:
        storage.replace_evalset(connection, evalset.model_copy(update={"name": name}), server.clock())
    return get_evalset(server, name)


@router.delete("/{name}", status_code=204)
def delete_evalset(server: Server, name: str) -> None:
    """Delete an evalset."""
    with server.database.write() as connection:
        storage.delete_evalset(connection, name)


@router.post("/{name}/import", status_code=201, openapi_extra={"requestBody": _FILE})
def import_evalset(
    server: Server,
    name: NewName,
    options: Annotated[ImportOptions, Query()],
    content: Annotated[bytes, Depends(_content)],
    response: Response,
) -> EvalsetSummary:
    """Store a file's evalset under this name. Replacing one answers 200."""
    format = format_named(options.file_name) if options.file_name else options.format
    evalset = read_upload(content, format).model_copy(update={"name": name})
    with server.database.write() as connection:
        if options.replace:
            response.status_code = 201 if storage.ensure_evalset(connection, name, server.clock()) else 200
            storage.replace_evalset(connection, evalset, server.clock())
        else:
            storage.create_evalset(connection, evalset, server.clock())
        return storage.summary_of(connection, name)


@router.get("/{name}/export", response_class=Response, responses={200: _FILE})
def export_evalset(server: Server, name: str, options: Annotated[ExportOptions, Query()]) -> Response:
    """The evalset as a file."""
    content = evalset_bytes(get_evalset(server, name), options.format)
    return Response(content, headers={"X-Content-Type-Options": "nosniff"}, media_type=_MEDIA_TYPES[options.format])


@router.post("/{name}/capture", status_code=201)
def capture_thread(server: Server, name: NewName, request: CaptureRequest, response: Response) -> Capture:
    """Add a trace or a conversation as an unreviewed thread, making the evalset if need be. A repeat answers 200."""
    with server.database.read() as connection:
        sources = find_sources(connection, server.loader, request)
    with server.database.write() as connection:
        captured = capture(connection, name, sources, server.clock())
    response.status_code = 201 if captured.change == "added" else 200
    return captured


@router.post("/{name}/review")
def review_threads(server: Server, name: str, review: Review) -> EvalsetSummary:
    """Confirm that these threads say what the agent should do."""
    with server.database.write() as connection:
        storage.review_threads(connection, name, review.threads, server.clock())
        return storage.summary_of(connection, name)


@router.get("/{name}/threads")
def list_threads(server: Server, name: str, request: Annotated[ThreadRequest, Query()]) -> Page[Thread]:
    """An evalset's threads, the unreviewed first."""
    with server.database.read() as connection:
        return storage.list_threads(connection, name, request)


@router.post("/{name}/threads", status_code=201)
def add_thread(server: Server, name: str, document: ThreadBody) -> Thread:
    """Add a thread at the end."""
    thread = thread_from(document, "")
    with server.database.write() as connection:
        storage.add_thread(connection, name, thread, server.clock())
    return thread


@router.get("/{name}/threads/{thread_id:path}")
def get_thread(server: Server, name: str, thread_id: str) -> Thread:
    """One thread."""
    with server.database.read() as connection:
        return storage.get_thread(connection, name, thread_id)


@router.put("/{name}/threads/{thread_id:path}")
def replace_thread(server: Server, name: str, thread_id: str, document: ThreadBody) -> Thread:
    """Replace a thread. If `reviewed` is left out, it stays as it was."""
    thread = thread_from({"id": thread_id} | document, "")
    if thread.id != thread_id:
        raise Invalid("id", "An id cannot be changed. Leave it out, or add a new thread and delete this one.")
    with server.database.write() as connection:
        storage.replace_thread(connection, name, thread, server.clock())
        return storage.get_thread(connection, name, thread_id)


@router.delete("/{name}/threads/{thread_id:path}", status_code=204)
def delete_thread(server: Server, name: str, thread_id: str) -> None:
    """Delete a thread."""
    with server.database.write() as connection:
        storage.delete_thread(connection, name, thread_id, server.clock())
