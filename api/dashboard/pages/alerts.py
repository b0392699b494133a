"""The list of alerts, and one alert with its evidence."""

import re
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any, get_args

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from tracegrade.api.context import Server
from tracegrade.api.dashboard import formats
from tracegrade.api.dashboard.charts import Frame, Mark, Point
from tracegrade.api.dashboard.queries import query_as
from tracegrade.api.dashboard.rendering import page
from tracegrade.collector.listing import all_services, rows_by_id
from tracegrade.monitors.alerts.alert import Alert, AlertRequest, Kind, get_alert, list_alerts
from tracegrade.monitors.compare.comparison import label_of
from tracegrade.monitors.reports import SeriesRequest, time_series
from tracegrade.store.errors import NotFound
from tracegrade.store.times import MINUTE, SECOND, to_rfc3339

router = APIRouter(prefix="/alerts")


@router.get("")
def alerts(request: Request, server: Server) -> Response:
    """With no state chosen, it shows the first page of each."""
    asked = query_as(AlertRequest, request)
    states = [asked.state] if asked.state else ["firing", "resolved"]
    with server.database.read() as connection:
        found = {state: list_alerts(connection, asked.model_copy(update={"state": state})) for state in states}
        services = [each.name for each in all_services(connection)]
    return page(request, "alerts/list.html", found=found, asked=asked, kinds=get_args(Kind), services=services)


@router.get("/{alert_id:int}")
def alert(request: Request, server: Server, alert_id: int) -> Response:
    with server.database.read() as connection:
        found = get_alert(connection, alert_id)
        examples = rows_by_id(connection, found.trace_ids)
        trend = _trend(connection, found, server.clock()) if found.kind == "threshold" else None
    shown = {"alert": found, "examples": examples, "trend": trend}
    if found.kind == "drift":
        return page(request, "alerts/drift.html", 200, **shown, label_of=label_of, differences=_differences)
    return page(request, "alerts/one.html", 200, **shown)


def _differences(*sides: str | list[str]) -> list[list[tuple[str, bool]]]:
    """Each of two texts or lists of names, in pieces, with whether the other side lacks the piece."""
    before, after = (re.findall(r"\S+\s*", side if isinstance(side, str) else "\n".join([*side, ""])) for side in sides)
    edits = SequenceMatcher(None, before, after).get_opcodes()
    return [
        [("".join(before[start:end]), edit != "equal") for edit, start, end, _, _ in edits if end > start],
        [("".join(after[start:end]), edit != "equal") for edit, _, _, start, end in edits if end > start],
    ]


def _trend(connection: Connection, alert: Alert, now: int) -> dict[str, Any]:
    """From a few of the rule's windows before it fired, to one after it ended."""
    window = max(int(alert.details["window_seconds"] * SECOND), 5 * MINUTE)
    first = max(alert.fired_at - 4 * window, 0) // MINUTE * MINUTE
    last = min((alert.resolved_at or now) + window, now) // MINUTE * MINUTE + MINUTE
    request = SeriesRequest.model_validate({"since": to_rfc3339(first), "until": to_rfc3339(last)})
    metric, points = alert.details["metric"], []
    with suppress(NotFound):  # an alert outlives its monitor
        for bucket in time_series(connection, str(alert.monitor), request).items:
            for each in bucket.evaluators:
                if each.name == alert.subject and (value := getattr(each, metric)) is not None:
                    low, high = (metric == "pass_rate" and each.pass_rate_interval) or (None, None)
                    title = f"{to_rfc3339(bucket.start)}: {formats.percent(value)} in {each.scored:,} scores"
                    points.append(Point(bucket.start, value, low, high, title))
    marks = [Mark(at, label) for at, label in ((alert.fired_at, "fired"), (alert.resolved_at, "resolved")) if at]
    return {"frame": Frame(min([first, *(point.at for point in points)]), last), "points": points, "marks": marks}
