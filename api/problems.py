"""Every error as an RFC 9457 problem document."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, get_args

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from sqlalchemy.exc import IntegrityError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from tracegrade.api.access.roles import role_needed
from tracegrade.api.dashboard.rendering import page
from tracegrade.monitors.fields import field_path, mend
from tracegrade.store.errors import Conflict, Invalid, NotFound, StorageUnavailable

MEDIA_TYPE = "application/problem+json"


class FieldError(BaseModel):
    field: str
    message: str


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[FieldError] = []


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None, **more: Any) -> Response:
    document = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, **more)
    return Response(document.model_dump_json(), status, headers, MEDIA_TYPE)


def answer_errors_as_problems(app: FastAPI) -> None:
    handled = (Invalid, RequestValidationError, NotFound, Conflict, IntegrityError, StorageUnavailable, HTTPException)
    for error_type in (*handled, Exception):
        app.add_exception_handler(error_type, answer)


def wants_a_page(request: Request) -> bool:
    is_rest = request.scope["path"].startswith("/api/")
    return request.method == "GET" and not is_rest and "text/html" in request.headers.get("accept", "")


async def answer(request: Request, error: Exception) -> Response:
    """A person who is looking at a page gets the same words as a page."""
    response = _as_problem(request, error)
    if wants_a_page(request):
        return page(
            request, "problem.html", response.status_code, problem=Problem.model_validate_json(bytes(response.body))
        )
    return response


def _as_problem(request: Request, error: Exception) -> Response:
    match error:
        case Invalid():
            return _invalid([FieldError(field=error.field, message=error.message)])
        case RequestValidationError():
            faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            return _invalid([_field_error(request, fault) for fault in faults[:20]])
        case NotFound():
            return problem(404, str(error))
        case Conflict():
            return problem(409, str(error))
        case IntegrityError():
            return problem(409, "Another request made or removed the same thing at the same time. Try again.")
        case StorageUnavailable():
            is_public = role_needed(request.method, request.scope["path"]) is None  # the cause names the host
            return problem(
                503, f"The database is not available{'.' if is_public else f': {error}'}", {"Retry-After": "1"}
            )
        case HTTPException(status_code=404) if wants_a_page(request):
            return problem(404, "There is no such page.")
        case HTTPException(status_code=404):
            return problem(404, "There is no such route. /openapi.json lists them all.")
        case HTTPException():
            return problem(error.status_code, error.detail, error.headers)
    return problem(500, "This is a fault in Tracegrade. The server's log has the cause.")


def _invalid(errors: list[FieldError]) -> Response:
    return problem(422, " ".join(f"{error.field}: {error.message}" for error in errors), errors=errors)


def _field_error(request: Request, fault: Mapping[str, Any]) -> FieldError:
    place, *location = fault["loc"]
    if fault["type"] == "json_invalid":
        return FieldError(
            field="body", message=f"This is not JSON: {fault['ctx']['error']} at character {location[0]}."
        )
    if place == "body" and not location:
        return FieldError(field="body", message="Send a JSON object, with the header Content-Type: application/json.")
    field = field_path(location).encode(errors="replace").decode()[:200] or place
    return FieldError(field=field, message=mend(fault, _sibling_fields(request, place, location)))


def _sibling_fields(request: Request, place: str, location: list[str | int]) -> list[str]:
    """The fields that the object at `location` does have, to suggest one for a misspelling."""
    dependant = request.scope["route"].dependant
    params = dependant.body_params if place == "body" else dependant.query_params
    model = _model_in(params[0].field_info.annotation) if params else None
    for step in location[:-1]:
        if model and isinstance(step, str):
            model = _model_in(model.model_fields[step].annotation) if step in model.model_fields else None
    return list(model.model_fields) if model else []


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
