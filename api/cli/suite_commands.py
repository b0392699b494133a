"""The commands that run a regression suite, and show its history."""

from pathlib import Path
from typing import Annotated

import typer

from tracegrade.api.cli.failure import CommandError
from tracegrade.api.cli.options import DEFAULT_SERVER, AsJson, Limit, option

commands = typer.Typer()

MaybeServer = Annotated[
    str | None,
    typer.Option(envvar="TRACEGRADE_SERVER", metavar="URL", help="A running server, in place of one of its own."),
]
DataDir = Annotated[Path | None, option("Its own server's data. By default, .tracegrade/NAME beside the suite.", "DIR")]


@commands.command()
def test(
    file: Annotated[Path, typer.Argument(metavar="FILE", show_default=False)],
    junit: Annotated[Path | None, option("Write a JUnit XML report.", "PATH")] = None,
    json_path: Annotated[Path | None, typer.Option("--json", metavar="PATH", help="Write a JSON report.")] = None,
    html: Annotated[Path | None, option("Write an HTML report.", "PATH")] = None,
    thread: Annotated[list[str] | None, option("Only this thread. May be repeated.", "ID")] = None,
    tag: Annotated[list[str] | None, option("Only the threads with this tag. May be repeated.", "TAG")] = None,
    trials: Annotated[int | None, typer.Option(min=1, max=100, metavar="N", help="In place of the suite's.")] = None,
    server: MaybeServer = None,
    port: Annotated[int | None, option("Its own server's port for OTLP/HTTP (4318).", "PORT")] = None,
    grpc_port: Annotated[int | None, option("Its own server's port for OTLP/gRPC (4317).", "PORT")] = None,
    data_dir: DataDir = None,
) -> None:
    """Replay a suite against the agent.

    Exits 0 if it passes, 1 if the agent falls short, 2 for a wrong call or file, and 3 if it could not evaluate.
    """
    from tracegrade.api.cli.testing import Choice, Where, run_suite

    reports = {form: path for form, path in (("junit", junit), ("json", json_path), ("html", html)) if path}
    choice = Choice(thread or (), tag or (), trials)
    raise typer.Exit(run_suite(file, choice, Where(server, port, grpc_port, data_dir), reports))


@commands.command()
def history(
    suite: Annotated[str | None, typer.Argument(metavar="[SUITE]", help="A suite's name, or its file.")] = None,
    limit: Limit = 20,
    as_json: AsJson = False,
    server: MaybeServer = None,
    data_dir: DataDir = None,
) -> None:
    """Show a suite's runs, its trend, and the cases that changed."""
    from tracegrade.api.cli.connection import rest_api
    from tracegrade.api.cli.history import print_history
    from tracegrade.api.cli.own_server import own_server, suite_data_dir

    if suite and Path(suite).is_file():
        from tracegrade.api.cli.testing import suite_name

        folder, suite = Path(suite).parent, suite_name(Path(suite))
        if not server:
            data_dir = data_dir or suite_data_dir(folder, suite)
    if server or data_dir is None:
        with rest_api(server or DEFAULT_SERVER) as api:
            print_history(api, suite, limit, as_json)
        return
    if not data_dir.is_dir():
        raise CommandError(f"No run is kept in {data_dir}. If the suite ran against a server, give --server.")
    with own_server(["--port", "0", "--grpc-port", "0", "--data-dir", str(data_dir)]) as own, rest_api(own.url) as api:
        print_history(api, suite, limit, as_json)
