"""Alerts."""

from typing import Annotated

from fastapi import APIRouter, Query

from tracegrade.api.context import Server
from tracegrade.monitors.alerts import alert
from tracegrade.monitors.alerts.alert import Alert, AlertRequest
from tracegrade.monitors.drift.storage import accept_change
from tracegrade.store.paging import Page

router = APIRouter(prefix="/alerts", tags=["Alerts"])


@router.get("")
def list_alerts(server: Server, query: Annotated[AlertRequest, Query()]) -> Page[Alert]:
    """Alerts, newest first."""
    with server.database.read() as connection:
        return alert.list_alerts(connection, query)


@router.get("/{alert_id}")
def get_alert(server: Server, alert_id: int) -> Alert:
    """One alert."""
    with server.database.read() as connection:
        return alert.get_alert(connection, alert_id)


@router.post("/{alert_id}/accept")
def accept_alert(server: Server, alert_id: int) -> Alert:
    """Resolve a drift alert, and make what it found the new normal."""
    with server.database.write() as connection:
        return accept_change(connection, alert_id, server.clock())
