"""The commands under `tracegrade evalset`."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tracegrade.api.cli.failure import CommandError
from tracegrade.api.cli.options import DEFAULT_SERVER, AsJson, ServerUrl, option
from tracegrade.api.cli.output import Column, print_json, print_list, printable
from tracegrade.evaluators.rules.wording import counted

if TYPE_CHECKING:
    from tracegrade.suites.evalsets.model import Evalset

commands = typer.Typer(name="evalset", help="Keep the cases that suites replay.", no_args_is_help=True)


class FileFormat(StrEnum):
    ballerina = "ballerina"
    json = "json"
    yaml = "yaml"
    csv = "csv"


EvalsetName = Annotated[str, typer.Argument(metavar="NAME", show_default=False)]
Source = Annotated[Path, typer.Argument(metavar="FILE", show_default=False)]
Target = Annotated[Path | None, typer.Argument(metavar="[OUT]", help="By default, standard output.")]
TargetFormat = Annotated[FileFormat | None, typer.Option("--format", help="By default OUT's ending decides, or yaml.")]

_COLUMNS = [
    *(Column(field.upper(), itemgetter(field)) for field in ("name", "threads", "turns", "unreviewed")),
    Column("UPDATED", lambda evalset: f"{evalset['updated_at'][:19]}Z"),
    Column("DESCRIPTION", itemgetter("description"), prose=True),
]
_CHANGES = {"added": "Added to", "extended": "Extended in", "unchanged": "Already in"}


@commands.command("list")
def list_evalsets(as_json: AsJson = False, server: ServerUrl = DEFAULT_SERVER) -> None:
    """List the stored evalsets."""
    from tracegrade.api.cli.connection import rest_api

    with rest_api(server) as api:
        print_list(api.items("evalsets"), _COLUMNS, as_json)


@commands.command()
def show(
    name: EvalsetName,
    unreviewed: Annotated[bool, typer.Option("--unreviewed", help="Only the threads that await review.")] = False,
    as_json: AsJson = False,
    server: ServerUrl = DEFAULT_SERVER,
) -> None:
    """Show an evalset's threads."""
    from tracegrade.api.cli.connection import rest_api

    with rest_api(server) as api:
        evalset = api.get("evalsets", name)
    evalset["threads"] = [thread for thread in evalset["threads"] if not (unreviewed and thread["reviewed"])]
    if as_json:
        print_json(evalset)
        return
    print(printable(f"{name}: {counted(len(evalset['threads']), 'thread')}. {evalset['description']}"))
    for thread in evalset["threads"]:
        _print_thread(thread)


@commands.command()
def add(
    name: EvalsetName,
    trace: Annotated[str | None, option("The trace to capture.", "ID")] = None,
    conversation: Annotated[bool, typer.Option("--conversation", help="Every turn of its conversation.")] = False,
    session: Annotated[str | None, option("Every turn of the conversation with this session id.", "ID")] = None,
    service: Annotated[str | None, option("If several have the session id.")] = None,
    environment: Annotated[str | None, option("Likewise.")] = None,
    as_json: AsJson = False,
    server: ServerUrl = DEFAULT_SERVER,
) -> None:
    """Capture a trace or a conversation, into a new or a stored evalset."""
    from tracegrade.api.cli.connection import rest_api

    if (trace is None) == (session is None):
        raise CommandError("Give either --trace or --session.", exit_code=2)
    body = {"trace_id": trace, "conversation": conversation, "session_id": session}
    with rest_api(server) as api:
        captured = api.post("evalsets", name, "capture", body=body | {"service": service, "environment": environment})
    if as_json:
        print_json(captured)
        return
    print(f"{_CHANGES[captured['change']]} {name}:")
    _print_thread(captured["thread"])
    for note in captured["notes"]:
        print(f"\nNote: {printable(note)}")
    if not captured["thread"]["reviewed"]:
        print("\nIt holds what the agent did, right or wrong. Confirm it with `tracegrade evalset review`.")


@commands.command("import")
def import_file(
    file: Source,
    name: Annotated[str | None, option("In place of the name in the file, or of the file.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace a stored evalset of that name.")] = False,
    server: ServerUrl = DEFAULT_SERVER,
) -> None:
    """Store an evalset from a *.evalset.json, JSON, YAML or CSV file."""
    from tracegrade.api.cli.connection import rest_api

    evalset = _read(file)
    with rest_api(server) as api:
        body = evalset.model_dump(mode="json", exclude_unset=True)
        _print_counts(api.post("evalsets", name or evalset.name, "import", body=body, replace=replace))


@commands.command()
def export(
    name: EvalsetName, out: Target = None, format: TargetFormat = None, server: ServerUrl = DEFAULT_SERVER
) -> None:
    """Write a stored evalset to a file."""
    from tracegrade.api.cli.connection import rest_api
    from tracegrade.suites.evalsets.model import Evalset

    with rest_api(server) as api:
        _write(Evalset.model_validate(api.get("evalsets", name)), out, format)


@commands.command()
def convert(file: Source, out: Target = None, format: TargetFormat = None) -> None:
    """Check a file, and write it in another format. This needs no server."""
    _write(_read(file), out, format)


@commands.command()
def review(
    name: EvalsetName,
    threads: Annotated[list[str], typer.Argument(metavar="THREAD...", show_default=False)],
    server: ServerUrl = DEFAULT_SERVER,
) -> None:
    """Confirm that captured threads say what the agent should do."""
    from tracegrade.api.cli.connection import rest_api

    with rest_api(server) as api:
        _print_counts(api.post("evalsets", name, "review", body={"threads": threads}))


@commands.command()
def delete(
    name: EvalsetName,
    thread: Annotated[str | None, option("Only this thread.", "ID")] = None,
    server: ServerUrl = DEFAULT_SERVER,
) -> None:
    """Delete an evalset, or one of its threads."""
    from tracegrade.api.cli.connection import rest_api

    with rest_api(server) as api:
        api.delete("evalsets", name, *(() if thread is None else ("threads", thread)))
    print(printable(f"Deleted {name}." if thread is None else f"Deleted thread {thread} of {name}."))


@contextmanager
def _file_faults() -> Iterator[None]:
    from tracegrade.store.errors import Invalid
    from tracegrade.suites.evalsets.files import EvalsetFileError

    try:
        yield
    except (EvalsetFileError, Invalid) as error:
        raise CommandError(str(error)) from None


def _read(file: Path) -> "Evalset":
    from tracegrade.suites.evalsets.files import read_evalset

    with _file_faults():
        return read_evalset(file)


def _write(evalset: "Evalset", out: Path | None, format: FileFormat | None) -> None:
    from tracegrade.suites.evalsets.files import evalset_bytes, format_of

    with _file_faults():
        content = evalset_bytes(evalset, format.value if format else format_of(out) if out else "yaml")
    if out is not None:
        try:
            out.write_bytes(content)
        except OSError as error:
            raise CommandError(f"{out}: {error.strerror}.") from None
        print(printable(f"Wrote {counted(len(evalset.threads), 'thread')} to {out}."))
    elif sys.stdout.isatty():
        for line in content.decode("utf-8-sig").splitlines():
            print(line if line.isprintable() else printable(line))
    else:
        sys.stdout.buffer.write(content)


def _print_counts(evalset: Any) -> None:
    counts = f"{counted(evalset['threads'], 'thread')}, {counted(evalset['turns'], 'turn')}"
    print(f"{evalset['name']}: {counts}, {evalset['unreviewed']:,} unreviewed.")


def _print_thread(thread: Any) -> None:
    marks = ([] if thread["reviewed"] else ["unreviewed"]) + thread["tags"]
    print("\n" + printable(f"{thread['id']} {''.join(f'[{mark}] ' for mark in marks)}{thread['description']}"))
    for turn in thread["turns"]:
        calls = turn["tool_calls"]
        spelt = None if calls is None else ", ".join(map(_spelt, calls)) or "none"
        for label, text in (("user", turn["message"]), ("calls", spelt), ("answer", turn["answer"])):
            if text is not None:
                print(f"  {label:<8}{printable(text)}")


def _spelt(step: Any) -> str:
    if isinstance(step, list):
        return f"[{', '.join(map(_spelt, step))}]"
    arguments = "" if step["arguments"] is None else f"({json.dumps(step['arguments'], ensure_ascii=False)})"
    return f"{step['name']}{arguments}"
