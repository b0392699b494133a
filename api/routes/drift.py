"""Drift."""

from fastapi import APIRouter

from tracegrade.api.context import Server
from tracegrade.monitors.alerts.alert import Alert
from tracegrade.monitors.drift.storage import accept_change

router = APIRouter(prefix="/alerts", tags=["Alerts"])


@router.post("/{alert_id}/accept")
def accept_alert(server: Server, alert_id: int) -> Alert:
    """Resolve a drift alert, and make what it found the new normal."""
    with server.database.write() as connection:
        return accept_change(connection, alert_id, server.clock())
