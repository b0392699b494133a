"""`tracegrade backup`, and the commands under `tracegrade delete`."""

from pathlib import Path
from typing import Annotated

import typer

from tracegrade.api.cli.failure import CommandError, bad_setting
from tracegrade.api.cli.options import DEFAULT_SERVER, ServerUrl, option
from tracegrade.api.cli.output import printable

commands = typer.Typer()
delete = typer.Typer(name="delete", help="Delete traces, with all that was made from them.", no_args_is_help=True)
commands.add_typer(delete)

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


@delete.command()
def trace(
    trace_id: Annotated[str, typer.Argument(metavar="TRACE_ID")], yes: Yes = False, server: ServerUrl = DEFAULT_SERVER
) -> None:
    """Delete one trace."""
    _delete(server, yes, f"trace {trace_id}", "traces", trace_id)


@delete.command()
def conversation(
    session_id: Annotated[str, typer.Argument(metavar="SESSION_ID")],
    service: Annotated[str | None, option("Where several conversations share the session id.")] = None,
    environment: Annotated[str | None, option('The same. "" means none.')] = None,
    yes: Yes = False,
    server: ServerUrl = DEFAULT_SERVER,
) -> None:
    """Delete every turn of a conversation."""
    what = f"every turn of conversation {session_id}"
    _delete(server, yes, what, "conversations", session_id, service=service, environment=environment)


@delete.command()
def service(
    name: Annotated[str, typer.Argument(metavar="NAME")], yes: Yes = False, server: ServerUrl = DEFAULT_SERVER
) -> None:
    """Delete every trace that has a span of the service."""
    _delete(server, yes, f"every trace that has a span of {name}", "services", name)


def _delete(server: str, yes: bool, what: str, *route: str, **query: str | None) -> None:
    from tracegrade.api.cli.connection import rest_api

    if not yes:
        typer.confirm(f"Delete {printable(what)} for good?", abort=True, err=True)
    with rest_api(server) as api:
        count = api.delete(*route, **query)["traces"]
    print(f"Deleted {count:,} trace{'' if count == 1 else 's'}.")


@commands.command()
def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A new file.", show_default=False)],
    data_dir: Annotated[Path | None, option("The server's data folder.", "DIR")] = None,
    database_url: Annotated[str | None, option("The server's database, if it is not in that folder.", "URL")] = None,
) -> None:
    """Copy the SQLite store, whether or not the server is running."""
    from tracegrade.api.settings import Settings
    from tracegrade.monitors.fields import validated
    from tracegrade.store.backup import back_up
    from tracegrade.store.database import sqlite_file
    from tracegrade.store.errors import Conflict, Invalid, NotFound, StorageUnavailable

    given = {"data_dir": data_dir, "database_url": database_url}
    try:
        settings = validated(Settings, {name: value for name, value in given.items() if value is not None})
        if (source := sqlite_file(settings.where())) is None:
            raise CommandError("This copies SQLite only. For PostgreSQL, use `pg_dump --format=custom`.")
        back_up(source, file)
    except Invalid as invalid:
        raise bad_setting(invalid.field, invalid.message, given) from None
    except NotFound as error:
        raise CommandError(f"{error} Give the server's own --data-dir or --database-url.") from None
    except Conflict as error:
        raise CommandError(str(error)) from None
    except (StorageUnavailable, OSError) as error:
        raise CommandError(f"{file} was not written: {getattr(error, 'strerror', error)}.") from None
    print(f"Wrote {file} ({file.stat().st_size:,} bytes).")
    print("It does not hold secret.key or TRACEGRADE_SECRET_KEY. Keep that apart: stored provider keys need it.")
