"""The commands that start and follow a monitor's runs."""

from typing import Annotated

import typer

from tracegrade.api.cli.failure import CommandError
from tracegrade.api.cli.options import DEFAULT_SERVER, AsJson, MonitorName, ServerUrl, option
from tracegrade.api.cli.output import print_json

commands = typer.Typer()


@commands.command()
def run(
    monitor: MonitorName,
    rerun: Annotated[int | None, option("Score this run's traces again.", "ID")] = None,
    bypass_cache: Annotated[bool, typer.Option("--bypass-cache", help="Ask the judges again, and pay again.")] = False,
    follow: Annotated[bool, typer.Option("--follow", help="Go on as `tracegrade follow` does.")] = False,
    as_json: AsJson = False,
    server: ServerUrl = DEFAULT_SERVER,
) -> None:
    """Start a run of a monitor."""
    from tracegrade.api.cli.connection import rest_api
    from tracegrade.api.cli.following import follow_run

    action: list[str | int] = ["run"] if rerun is None else ["runs", rerun, "rerun"]
    with rest_api(server) as api:
        started = api.post("monitors", monitor, *action, body={"bypass_cache": bypass_cache})
        if follow:
            raise typer.Exit(0 if follow_run(api, monitor, started, as_json) else 1)
    if as_json:
        print_json(started)
    else:
        print(f"Started run {started['id']}. To watch it: tracegrade follow {monitor} {started['id']}")


@commands.command()
def follow(
    monitor: MonitorName,
    run_id: Annotated[int | None, typer.Argument(metavar="[RUN]", help="By default, the latest.")] = None,
    as_json: AsJson = False,
    server: ServerUrl = DEFAULT_SERVER,
) -> None:
    """Follow a run to its end. Exits 0 if it succeeded."""
    from tracegrade.api.cli.connection import rest_api
    from tracegrade.api.cli.following import follow_run

    with rest_api(server) as api:
        if run_id is not None:
            found = api.get("monitors", monitor, "runs", run_id)
        elif (found := api.get("monitors", monitor)["last_run"]) is None:
            raise CommandError(f"Monitor '{monitor}' has no run yet. Start one with `tracegrade run {monitor}`.")
        raise typer.Exit(0 if follow_run(api, monitor, found, as_json) else 1)
