"""The commands that list alerts, and the webhooks that they go to."""

from operator import itemgetter
from typing import Annotated, Any

import typer

from tracegrade.api.cli.list_commands import LimitOrAll, show_list
from tracegrade.api.cli.options import DEFAULT_SERVER, AsJson, Limit, ServerUrl, option
from tracegrade.api.cli.output import Column

commands = typer.Typer()


def _filters(webhook: Any) -> str:
    return "; ".join(",".join(webhook[field]) for field in ("kinds", "services", "environments") if webhook[field])


_ALERTS = (
    Column("ID", itemgetter("id")),
    Column("FIRED", lambda alert: f"{alert['fired_at'][:19]}Z", needs_width=110),
    Column("KIND", itemgetter("kind")),
    Column("STATE", lambda alert: alert["resolution"] or alert["state"]),
    Column("SERVICE", itemgetter("service"), prose=True),
    Column("ENVIRONMENT", itemgetter("environment"), prose=True, needs_width=140),
    Column("MESSAGE", itemgetter("message"), prose=True),
)
_WEBHOOKS = (
    Column("NAME", itemgetter("name")),
    Column("FORMAT", itemgetter("format")),
    Column("HOST", itemgetter("host"), prose=True),
    Column("ONLY", _filters, prose=True, needs_width=110),
    Column("PENDING", itemgetter("pending")),
    Column("FAILED", itemgetter("failed")),
    Column("LAST", lambda webhook: (last := webhook["last_delivery"]) and (last["error"] or last["state"]), prose=True),
)


@commands.command()
def alerts(
    context: typer.Context,
    state: Annotated[str | None, option("firing or resolved.", "STATE")] = None,
    kind: Annotated[str | None, option("Such as drift, threshold or judge_failing.", "KIND")] = None,
    service: Annotated[str | None, option("The service that it is about.")] = None,
    environment: Annotated[str | None, option("Where that is deployed.")] = None,
    monitor: Annotated[str | None, option("The monitor that it is about.")] = None,
    limit: Limit = 50,
    as_json: AsJson = False,
    server: ServerUrl = DEFAULT_SERVER,
) -> None:
    """List alerts, newest first."""
    show_list(["alerts"], _ALERTS, **context.params)


@commands.command()
def webhooks(limit: LimitOrAll = None, as_json: AsJson = False, server: ServerUrl = DEFAULT_SERVER) -> None:
    """List webhooks, with how their deliveries go."""
    show_list(["webhooks"], _WEBHOOKS, server, as_json, limit=limit)
