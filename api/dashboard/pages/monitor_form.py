"""The form that creates and edits a monitor, built from the schemas of its parts."""

from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse
from sqlalchemy import Connection

from tracegrade.api.context import Server
from tracegrade.api.dashboard.controls import Control, controls, schema_of
from tracegrade.api.dashboard.rendering import page
from tracegrade.collector.filters import TraceFilter
from tracegrade.collector.listing import all_services
from tracegrade.evaluators.judge.spec import JudgeParams
from tracegrade.monitors.catalogue import Evaluator, all_entries, entry_named
from tracegrade.monitors.definition import AlertRule, EvaluatorUse, MonitorDefinition
from tracegrade.monitors.estimate import estimate
from tracegrade.monitors.fields import validated
from tracegrade.monitors.management import completed
from tracegrade.monitors.monitor import monitor_named, select_monitors
from tracegrade.monitors.providers import provider_names
from tracegrade.store.errors import Invalid

router = APIRouter()

_JUDGE_TUNING = JudgeParams.model_fields.keys() - {"provider", "threshold"}


@dataclass(frozen=True, slots=True)
class UseRow:
    """One of a monitor's evaluators."""

    prefix: str
    evaluator: Evaluator
    fields: dict[str, Control]
    params: dict[str, Control]
    folded_params: set[str]
    is_adjusted: bool


@router.get("/monitors/new")
def new_monitor(request: Request, server: Server, evaluator: str = "", service: str = "") -> HTMLResponse:
    with server.database.read() as connection:
        values = {
            "type": "future",
            "filter": {"service": service} if service else {},
            "evaluators": [_new_use(connection, evaluator)] if evaluator else [],
            "alerts": [],
        }
        has_namesake = any(monitor.name == "new" for monitor in select_monitors(connection))
        return _form(request, connection, values, saved=None, has_namesake=has_namesake)


@router.get("/monitors/{name}/edit")
def edit_monitor(request: Request, server: Server, name: str) -> HTMLResponse:
    with server.database.read() as connection:
        saved = monitor_named(connection, name).definition.model_dump(mode="json")
        return _form(request, connection, saved, saved=saved, has_namesake=False)


@router.get("/fragments/monitor-evaluator")
def evaluator_row(request: Request, server: Server, evaluator: str) -> HTMLResponse:
    with server.database.read() as connection:
        return page(request, "monitors/use.html", use=_row(connection, 0, _new_use(connection, evaluator)))


@router.post("/fragments/estimate")
def estimate_draft(request: Request, server: Server, draft: dict[str, Any], editing: str = "") -> HTMLResponse:
    """It is asked as the user types, so a draft that is not yet whole is no error."""
    try:
        definition = validated(MonitorDefinition, draft)
        with server.database.read() as connection:
            saved = monitor_named(connection, editing) if editing else None
            up_to_key = saved.boundary_key if saved and saved.is_past else None
            found = estimate(connection, server.loader, *completed(connection, definition), server.clock(), up_to_key)
    except Invalid as lack:
        return page(request, "monitors/estimate.html", lack=lack)
    keeps_its_past = saved is not None and not saved.is_past and saved.definition.start == definition.start
    return page(request, "monitors/estimate.html", lack=None, estimate=found, keeps_its_past=keeps_its_past)


def _form(request: Request, connection: Connection, values: dict[str, Any], **more: Any) -> HTMLResponse:
    def rule(index: int, values: dict[str, Any]) -> dict[str, Control]:
        return controls(schema_of(AlertRule), values, f"alerts[{index}].", resets=True)

    return page(
        request,
        "monitors/form.html",
        fields=controls(schema_of(MonitorDefinition), values, resets=True),
        filter=controls(schema_of(TraceFilter), values["filter"], "filter."),
        uses=[_row(connection, index, use) for index, use in enumerate(values["evaluators"])],
        rules=[rule(index, each) for index, each in enumerate(values["alerts"])],
        new_rule=rule(0, {"metric": "pass_rate", "below": 0.9}),
        evaluators=[entry.view for entry in all_entries(connection) if not entry.only_for_suites],
        services=all_services(connection),
        **more,
    )


def _new_use(connection: Connection, name: str) -> dict[str, Any]:
    """With only one provider, there is nothing to choose."""
    providers = provider_names(connection)
    is_judge = entry_named(connection, name).view.kind == "llm_judge"
    return {"evaluator": name, "params": {"provider": providers[0]} if is_judge and len(providers) == 1 else {}}


def _row(connection: Connection, index: int, use: dict[str, Any]) -> UseRow:
    prefix = f"evaluators[{index}]."
    evaluator = entry_named(connection, use["evaluator"]).view
    is_judge = evaluator.kind == "llm_judge"
    choices = {"provider": provider_names(connection)} if is_judge else {}
    return UseRow(
        prefix,
        evaluator,
        controls(schema_of(EvaluatorUse), use, prefix, {"level": evaluator.levels}),
        controls(evaluator.params_schema, use["params"], f"{prefix}params.", choices),
        _JUDGE_TUNING if is_judge else set(),
        use.get("name", evaluator.name) != evaluator.name or bool(use.get("agents") or use.get("sampling_rate")),
    )
