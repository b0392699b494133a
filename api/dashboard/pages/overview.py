"""The front page: firing alerts, then each service. With no traces, it is the page that says how to send some."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse
from sqlalchemy import Connection

from tracegrade.api.context import Server
from tracegrade.api.dashboard.arrivals import Fault, fault_of
from tracegrade.api.dashboard.health import Activity, Period, Trend, activity_of, fitting_range, period_of, trend_of
from tracegrade.api.dashboard.pages.connect import connect
from tracegrade.api.dashboard.queries import Range
from tracegrade.api.dashboard.rendering import page
from tracegrade.collector.listing import Service, all_services
from tracegrade.collector.traffic import active_minutes
from tracegrade.monitors.alerts.alert import AlertRequest, list_alerts
from tracegrade.monitors.monitor import Monitor, select_monitors
from tracegrade.store.times import DAY, MINUTE

router = APIRouter()

_SERVICES_A_PAGE = 5
_TRENDS_A_CARD = 2
_REFUSALS_MATTER_FOR = 60 * MINUTE


@dataclass(frozen=True, slots=True)
class Scoring:
    trends: list[Trend]
    other_monitors: list[str]


@dataclass(frozen=True, slots=True)
class Card:
    service: Service
    fault: Fault | None
    activity: Activity
    scoring: Scoring


@router.get("/")
def overview(
    server: Server,
    request: Request,
    chosen: Annotated[Range | None, Query(alias="range")] = None,
    skip: Annotated[int, Query(ge=0)] = 0,
) -> HTMLResponse:
    now = server.clock()
    with server.database.read() as connection:
        if not (services := all_services(connection)):
            return connect(server, request)
        alerts = list_alerts(connection, AlertRequest.model_validate({"state": "firing", "limit": 1000})).items
        alerting = {alert.service for alert in alerts}
        services.sort(key=lambda service: (service.name not in alerting, -service.traces))
        shown = services[skip : skip + _SERVICES_A_PAGE]
        minutes = {service.name: active_minutes(connection, service.name) for service in shown}
        active = [minute for own in minutes.values() for minute in own]
        # Old traces that were just imported are what the visitor came for, whatever else is live.
        lately_heard = [minutes[service.name] for service in shown if service.last_seen > now - DAY]
        has_imports = any(fitting_range(own, now) == "all" for own in lately_heard)
        chosen = chosen or ("all" if has_imports else fitting_range(active, now))
        period = period_of(chosen, active, now)

        # Totals are kept by monitor, so one with no service in its filter speaks for all of them together.
        monitors = select_monitors(connection)
        sole = services[0].name if len(services) == 1 else None

        def scoring(service: str | None) -> Scoring:
            return _scoring(
                connection, [m for m in monitors if (m.definition.filter.service or sole) == service], period
            )

        cards = [
            Card(
                service,
                fault_of(connection, service.name),
                activity_of(connection, service.name, period),
                scoring(service.name),
            )
            for service in shown
        ]
        shared = scoring(None)
    return page(
        request,
        "overview/overview.html",
        alerts=alerts,
        refusals=[refusal for refusal in server.refusals.recent() if refusal.last_seen > now - _REFUSALS_MATTER_FOR],
        chosen=chosen,
        period=period,
        cards=cards,
        shared=shared,
        services=services,
        skip=skip,
        size=_SERVICES_A_PAGE,
    )


def _scoring(connection: Connection, monitors: list[Monitor], period: Period) -> Scoring:
    names = [monitor.name for monitor in sorted(monitors, key=lambda monitor: (monitor.is_past, monitor.paused))]
    return Scoring([trend_of(connection, name, period) for name in names[:_TRENDS_A_CARD]], names[_TRENDS_A_CARD:])
