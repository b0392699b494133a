"""The catalogue of evaluators, the editor, and previews."""

from difflib import unified_diff
from typing import Any, Literal, get_args

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse
from sqlalchemy import Connection

from tracegrade.api.context import Server
from tracegrade.api.dashboard.controls import Control, controls, schema_of
from tracegrade.api.dashboard.placeholders import placeholders
from tracegrade.api.dashboard.queries import query_as
from tracegrade.api.dashboard.rendering import page
from tracegrade.api.routes.evaluators import preview_draft, preview_evaluator
from tracegrade.evaluators.declared import Param
from tracegrade.evaluators.targets import Level
from tracegrade.monitors.calibration.labels import LabelRequest, list_labels
from tracegrade.monitors.catalogue import Evaluator, all_entries, entry_named, find_entry, list_versions
from tracegrade.monitors.custom_evaluators import EvaluatorEdit
from tracegrade.monitors.monitor import monitors_using, select_monitors
from tracegrade.monitors.preview import DraftPreviewRequest, PreviewRequest
from tracegrade.monitors.providers import provider_names
from tracegrade.monitors.scores import TraceRequest, list_traces
from tracegrade.store.errors import NotFound
from tracegrade.store.paging import PageRequest

router = APIRouter()

_RECENT_TRACES = TraceRequest(limit=30)
_FIRST_DRAFTS = {
    "llm_judge": {
        "prompt": "Does the answer do what the user asked?\n\nQuestion: {trace.input}\nAnswer: {trace.output}"
    },
    "code": {
        "source": "def evaluate(trace):\n"
        "    calls = trace.get_tool_calls()\n"
        "    if not calls:\n"
        '        return skip("No tool was called.")\n'
        '    return EvalResult(min(1, 3 / len(calls)), f"Tool calls: {len(calls)}.")\n'
    },
}


@router.get("/evaluators")
def catalogue(request: Request, server: Server, q: str = "", kind: str = "") -> HTMLResponse:
    def is_wanted(evaluator: Evaluator) -> bool:
        text = f"{evaluator.name} {evaluator.description} {' '.join(evaluator.params_schema['properties'])}".lower()
        return kind in ("", evaluator.kind) and all(word in text for word in q.lower().split())

    with server.database.read() as connection:
        found = [entry.view for entry in all_entries(connection) if is_wanted(entry.view)]
        users: dict[str, set[str]] = {}
        for monitor in select_monitors(connection):
            for use in monitor.definition.evaluators:
                users.setdefault(use.evaluator, set()).add(monitor.name)
    return page(request, "evaluators/list.html", evaluators=found, users=users, q=q, kind=kind or None)


@router.get("/evaluators/new")
def new_evaluator(
    request: Request, server: Server, kind: Literal["llm_judge", "code"] = "llm_judge", copy: str = ""
) -> HTMLResponse:
    with server.database.read() as connection:
        draft: dict[str, Any] = {"kind": kind, "level": "trace", "params": {}, **_FIRST_DRAFTS[kind]}
        if copy:
            if (original := entry_named(connection, copy).view).kind == "rule":
                raise NotFound(f"'{copy}' is a rule, which has only params. Judges and code evaluators can be copied.")
            draft = _as_draft(original) | {"name": f"{copy}-copy"}
        has_namesake = find_entry(connection, "new") is not None
        return _editor(request, connection, draft, evaluator=None, copy=copy, has_namesake=has_namesake)


@router.get("/evaluators/{name}")
@router.get("/evaluators/{name}/")
def evaluator_page(request: Request, server: Server, name: str, version: int | None = None) -> HTMLResponse:
    with server.database.read() as connection:
        entry = entry_named(connection, name)
        shared: dict[str, Any] = {"evaluator": entry.view, "users": monitors_using(connection, evaluator=name)}
        if not entry.builtin:
            shown = entry.view if version is None else _version(connection, name, version)
            has_labels = bool(list_labels(connection, LabelRequest(evaluator=name, limit=1)).items)
            draft = _as_draft(shown)
            return _editor(request, connection, draft, shown_version=shown.version, has_labels=has_labels, **shared)
        choices = {"provider": provider_names(connection)}
        chosen = {"provider": _usual_provider(connection, name)}
        return page(
            request,
            "evaluators/builtin.html",
            params=controls(entry.view.params_schema, chosen, "params.", choices),
            only_for_suites=entry.only_for_suites,
            traces=list_traces(connection, _RECENT_TRACES).items,
            **shared,
        )


@router.get("/evaluators/{name}/versions")
def versions(request: Request, server: Server, name: str) -> HTMLResponse:
    with server.database.read() as connection:
        evaluator = entry_named(connection, name).view
        listed = list_versions(connection, name, query_as(PageRequest, request, limit=20))
        earlier = listed.items[1:]
        if listed.next_cursor:
            earlier += list_versions(connection, name, PageRequest(limit=1, cursor=listed.next_cursor)).items
    changes = {
        after.version: list(unified_diff(_lines(before), _lines(after), lineterm=""))[3:]
        for after, before in zip(listed.items, earlier, strict=False)
    }
    return page(request, "evaluators/versions.html", evaluator=evaluator, versions=listed, changes=changes)


@router.post("/fragments/evaluators/{name}/preview")
async def preview_saved(request: Request, server: Server, name: str, body: PreviewRequest) -> HTMLResponse:
    preview = await preview_evaluator(server, name, body)
    return page(request, "evaluators/preview.html", preview=preview, trace_id=body.trace_id)


@router.post("/fragments/evaluators/preview")
async def preview_unsaved(request: Request, server: Server, body: DraftPreviewRequest) -> HTMLResponse:
    return page(request, "evaluators/preview.html", preview=await preview_draft(server, body), trace_id=body.trace_id)


def _editor(request: Request, connection: Connection, draft: dict[str, Any], **more: Any) -> HTMLResponse:
    def param_row(name: str, values: dict[str, Any]) -> tuple[str, dict[str, Control]]:
        return name, controls(schema_of(Param), values, f"params.{name or '_'}.", resets=True)

    return page(
        request,
        "evaluators/editor.html",
        kind=draft["kind"],
        level=draft["level"],
        fields=controls(schema_of(EvaluatorEdit), draft),
        declared=[param_row(name, values) for name, values in draft["params"].items()],
        new_param=param_row("", {"type": "string"}),
        placeholders={level: placeholders(level) for level in get_args(Level)},
        providers=provider_names(connection),
        usual_provider=_usual_provider(connection, draft.get("name")),
        traces=list_traces(connection, _RECENT_TRACES).items,
        **more,
    )


def _usual_provider(connection: Connection, evaluator: str | None) -> str | None:
    """The one that a monitor runs this judge on, or else the first."""
    uses = (use for monitor in select_monitors(connection) for use in monitor.definition.evaluators)
    in_use = [use.params.get("provider") for use in uses if use.evaluator == evaluator]
    return next(filter(None, [*in_use, *provider_names(connection)]), None)


def _as_draft(evaluator: Evaluator) -> dict[str, Any]:
    return evaluator.model_dump(mode="json", include=set(EvaluatorEdit.model_fields), exclude_none=True)


def _version(connection: Connection, name: str, number: int) -> Evaluator:
    for each in list_versions(connection, name, PageRequest(limit=1000)).items:
        if each.version == number:
            return each
    raise NotFound(f"Evaluator '{name}' has no version {number}.")


def _lines(evaluator: Evaluator) -> list[str]:
    params = [
        f"param {name}: {param.model_dump_json(exclude_defaults=True)}" for name, param in evaluator.params.items()
    ]
    needs = [f"needs: {evaluator.needs}"] if evaluator.needs else []
    return [f"level: {evaluator.level}", *needs, *params, "", *str(evaluator.prompt or evaluator.source).splitlines()]
