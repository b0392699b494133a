"""What is wrong with the traces that a service sends, going by its latest few."""

from typing import Literal

from sqlalchemy import Connection

from tracegrade.monitors.scores import TraceRequest, list_traces

Fault = Literal["no_agent_runs", "no_content"]

_LATEST = 20


def fault_of(connection: Connection, service: str) -> Fault | None:
    latest = list_traces(connection, TraceRequest.model_validate({"service": service, "limit": _LATEST})).items
    finished = [row for row in latest if row.complete or row.state == "settled"]
    if finished and not any(row.agent_names for row in latest):
        # Health checks can crowd out the runs, so look further back before saying so.
        earlier = list_traces(connection, TraceRequest.model_validate({"service": service, "limit": 10 * _LATEST}))
        return None if any(row.agent_names for row in earlier.items) else "no_agent_runs"
    runs = [row for row in finished if row.agent_names and not row.error]
    return "no_content" if runs and not any(row.input or row.output for row in runs) else None
