"""The entry point, and the commands that run the server and fill it."""

import gc
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from tracegrade import __version__
from tracegrade.api.cli import (
    alert_commands,
    as_code_commands,
    calibration_commands,
    compare_commands,
    data_commands,
    evalset_commands,
    key_commands,
    list_commands,
    run_commands,
    suite_commands,
)
from tracegrade.api.cli.failure import CommandError, bad_setting
from tracegrade.api.cli.options import DEFAULT_SERVER, ServerUrl
from tracegrade.api.cli.output import printable


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except CommandError as error:
            for line in error.args:
                typer.echo(f"tracegrade: {printable(line)}", err=True)
            raise typer.Exit(error.exit_code) from None


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (
    suite_commands,
    as_code_commands,
    list_commands,
    alert_commands,
    run_commands,
    compare_commands,
    calibration_commands,
    evalset_commands,
    key_commands,
    data_commands,
):
    app.add_typer(module.commands)


def _setting(description: str, default: str, metavar: str) -> Any:
    return typer.Option(help=description, show_default=default, metavar=metavar)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"tracegrade {__version__}")
        raise typer.Exit


@app.callback()
def main(
    _version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Collect the OpenTelemetry traces of AI agents, and score them."""


@app.command()
def serve(
    context: typer.Context,
    role: Annotated[str | None, _setting("On PostgreSQL, only `collector` or only `worker`.", "all", "ROLE")] = None,
    host: Annotated[str | None, _setting("The address to listen on.", "127.0.0.1", "ADDRESS")] = None,
    port: Annotated[int | None, _setting("For OTLP/HTTP and REST. 0 takes a free one.", "4318", "PORT")] = None,
    grpc_port: Annotated[int | None, _setting("For OTLP/gRPC. 0 takes a free one.", "4317", "PORT")] = None,
    data_dir: Annotated[Path | None, _setting("Where the SQLite file is kept.", "./tracegrade-data", "DIR")] = None,
    database_url: Annotated[str | None, _setting("postgresql://USER:PASSWORD@HOST/NAME", "SQLite", "URL")] = None,
    require_keys: Annotated[
        bool | None, typer.Option("--require-keys", help="Need keys on loopback too, as behind a local proxy.")
    ] = None,
    tls_cert: Annotated[Path | None, _setting("A PEM certificate chain, for both ports.", "no TLS", "FILE")] = None,
    tls_key: Annotated[Path | None, _setting("Its PEM private key.", "no TLS", "FILE")] = None,
    settle_seconds: Annotated[float | None, _setting("Quiet before a whole trace is scored.", "6", "SECONDS")] = None,
    orphan_seconds: Annotated[float | None, _setting("The same, if a parent span is missing.", "30", "SECONDS")] = None,
    session_idle_seconds: Annotated[
        float | None, _setting("Quiet before a conversation is scored.", "300", "SECONDS")
    ] = None,
    drift: Annotated[bool | None, typer.Option(help="Look for drift in every service.", show_default="on")] = None,
    max_request_mib: Annotated[int | None, _setting("The largest export, decompressed.", "64", "MIB")] = None,
    max_unread_traces: Annotated[int | None, _setting("The backlog at which exports get 503.", "1000000", "N")] = None,
    session_attributes: Annotated[
        str | None, _setting("More attributes that hold a session id, with commas between.", "none", "NAMES")
    ] = None,
    log_format: Annotated[str | None, _setting("`text`, or `json` for one object a line.", "text", "FORMAT")] = None,
    mask_keys: Annotated[
        list[str] | None, _setting("More keys whose values are masked, with commas between.", "none", "NAMES")
    ] = None,
    mask_patterns: Annotated[list[str] | None, _setting("Text to mask. It can be repeated.", "none", "RE2")] = None,
    retention_days: Annotated[float | None, _setting("Delete traces this long after receipt.", "off", "DAYS")] = None,
    retention_mib: Annotated[int | None, _setting("Delete the oldest traces above this size.", "off", "MIB")] = None,
    public_url: Annotated[str | None, _setting("Where users reach it, for links in alerts.", "no links", "URL")] = None,
) -> None:
    """Start the server. Each option can also be set as TRACEGRADE_<NAME>."""
    gc.disable()  # until it is ready: imports make no garbage, and looking for some takes an eighth of the time
    from tracegrade.api import server
    from tracegrade.api.settings import Settings
    from tracegrade.monitors.fields import validated
    from tracegrade.store.errors import Conflict, Invalid, StorageUnavailable

    given = {name: value for name, value in context.params.items() if value not in (None, ())}
    try:
        server.serve(validated(Settings, given))
    except Invalid as invalid:
        raise bad_setting(invalid.field, invalid.message, given) from None
    except (StorageUnavailable, OSError) as error:
        raise CommandError(f"The database cannot be opened: {error}") from None
    except Conflict as error:
        raise CommandError(str(error)) from None


@app.command("import")
def import_files(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", exists=True, dir_okay=False, show_default=False)],
    server: ServerUrl = DEFAULT_SERVER,
) -> None:
    """Load OTLP traces and logs from files. They may be protobuf, JSON or JSON Lines, plain or gzipped."""
    from tracegrade.api.cli.importing import import_all

    all_stored = import_all(files, server)
    raise typer.Exit(0 if all_stored else 1)


@app.command()
def reindex(server: ServerUrl = DEFAULT_SERVER) -> None:
    """Read the stored traces again. Do so after an upgrade or a change of --session-attributes."""
    from tracegrade.api.cli.reindexing import reindex_all

    reindex_all(server)
