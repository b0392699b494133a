"""A server that lasts for one command."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from tracegrade.api.cli.failure import CommandError

_BANNER_LINES = 5
_STOP_SECONDS = 20
# These are meant for a server that others reach. Here they would shut out the command, or write to a shared store.
_NOT_INHERITED = tuple(
    f"TRACEGRADE_{name}"
    for name in ("HOST", "REQUIRE_KEYS", "ADMIN_KEY", "TLS_CERT", "TLS_KEY", "DATABASE_URL", "ROLE")
)


@dataclass(frozen=True)
class OwnServer:
    url: str
    grpc_url: str


def own_server_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.upper() not in _NOT_INHERITED}


def suite_data_dir(folder: Path, suite: str) -> Path:
    """Beside the suite file, where git ignores it, unless TRACEGRADE_DATA_DIR names a folder."""
    if chosen := os.environ.get("TRACEGRADE_DATA_DIR"):
        return Path(chosen)
    home = folder / ".tracegrade"
    try:
        home.mkdir(mode=0o700, exist_ok=True)
        (home / ".gitignore").write_text("*\n")
    except OSError as error:
        raise CommandError(f"{home}: {error.strerror}. Give --data-dir.", exit_code=2) from None
    return home / suite


@contextmanager
def own_server(options: Sequence[str]) -> Iterator[OwnServer]:
    """It has a session of its own, so that Ctrl-C leaves it up to store the interrupted run."""
    command = [sys.executable, "-P", "-m", "tracegrade.api.cli.guest", *options]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,
            env=own_server_environment(),
        ) as server,
    ):
        try:
            addresses = re.findall(r"OTLP/\w+ +(\S+)", "".join(islice(server.stdout or (), _BANNER_LINES)))
            if not addresses:
                server.wait()
                log.seek(0)
                cause = log.read().strip().rpartition("\n")[2].removeprefix("tracegrade: ")
                mend = "To use a server that is already running, give --server."
                raise CommandError(f"The suite's own collector did not start. {cause} {mend}", exit_code=2)
            yield OwnServer(addresses[0], f"http://{addresses[1]}")
        finally:
            server.terminate()
            try:
                server.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                server.kill()
        log.seek(0)
        sys.stderr.writelines(islice(log, 20))  # such as why it refused an export
