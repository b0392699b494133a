"""Alerts."""

from typing import Annotated

from fastapi import APIRouter, Query

from tracegrade.api.context import Server
from tracegrade.monitors.alerts import alert
from tracegrade.monitors.alerts.alert import Alert, AlertRequest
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
