"""The commands under `tracegrade key`."""

import time
from enum import StrEnum
from operator import itemgetter
from pathlib import Path
from typing import Annotated

import typer

from tracegrade.api.cli.failure import CommandError, bad_setting
from tracegrade.api.cli.options import DEFAULT_SERVER, AsJson, ServerUrl, option
from tracegrade.api.cli.output import Column, print_json, print_list

commands = typer.Typer(name="key", help="Make, list and revoke the server's keys.", no_args_is_help=True)


class Role(StrEnum):
    ingest = "ingest"
    read = "read"
    write = "write"
    admin = "admin"


KeyName = Annotated[str, typer.Argument(metavar="NAME", show_default=False)]


def _time(title: str, field: str) -> Column:
    return Column(title, lambda key: key[field] and f"{key[field][:19]}Z")


_COLUMNS = [
    *(Column(field.upper(), itemgetter(field)) for field in ("name", "role", "service", "hint")),
    _time("CREATED", "created_at"),
    _time("LAST USED", "last_used_at"),
    _time("REVOKED", "revoked_at"),
]


@commands.command()
def create(
    name: KeyName,
    role: Annotated[Role, typer.Option(help="What it may do.", show_default=False)],
    service: Annotated[str | None, option("Tie an ingest key to this service.name.")] = None,
    as_json: AsJson = False,
    server: ServerUrl = DEFAULT_SERVER,
) -> None:
    """Make a key, and print it once. The first key closes an open server for good."""
    from tracegrade.api.cli.connection import rest_api

    with rest_api(server) as api:
        made = api.post("keys", body={"name": name, "role": role, "service": service})
    if as_json:
        print_json(made)
        return
    print(made["key"])
    if made["admin_key"]:
        typer.echo(f"The server now needs keys, so keep this admin key as well:\n  {made['admin_key']}", err=True)


@commands.command("list")
def list_keys(as_json: AsJson = False, server: ServerUrl = DEFAULT_SERVER) -> None:
    """List the keys, with when each was last used."""
    from tracegrade.api.cli.connection import rest_api

    with rest_api(server) as api:
        print_list(api.items("keys"), _COLUMNS, as_json)


@commands.command()
def revoke(name: KeyName, server: ServerUrl = DEFAULT_SERVER) -> None:
    """Revoke a key, and end its sign-ins."""
    from tracegrade.api.cli.connection import rest_api

    with rest_api(server) as api:
        api.delete("keys", name)
    print(f"Revoked {name}.")


@commands.command()
def recover(
    context: typer.Context,
    data_dir: Annotated[Path | None, option("The server's data folder.", "DIR")] = None,
    database_url: Annotated[str | None, option("The server's database, if it is not in that folder.", "URL")] = None,
) -> None:
    """Make an admin key in the database itself, whether or not the server is running."""
    from tracegrade.api.access.recovery import recovery_key
    from tracegrade.api.settings import Settings
    from tracegrade.monitors.fields import validated
    from tracegrade.store.errors import Conflict, Invalid, NotFound, StorageUnavailable

    try:
        settings = validated(Settings, {name: value for name, value in context.params.items() if value is not None})
        print(recovery_key(settings, time.time_ns()))
    except Invalid as invalid:
        raise bad_setting(invalid.field, invalid.message, context.params) from None
    except (Conflict, NotFound) as error:
        raise CommandError(f"{error} Give the server's own --data-dir or --database-url.") from None
    except (StorageUnavailable, OSError) as error:
        raise CommandError(f"The database cannot be opened: {error}") from None
