"""A throwaway PostgreSQL server, from whichever installation is on this machine."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg


def postgres_programs():
    """The folder that holds initdb and pg_ctl, or None."""
    found = [*sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"), reverse=True), shutil.which("initdb")]
    return next((Path(path).resolve().parent for path in found if path), None)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    """Calling it makes an empty database, and returns its URL."""

    def __init__(self, folder, settings):
        self._folder = folder
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        port = free_port()
        self._address = f"postgresql://tracegrade@127.0.0.1:{port}"
        self._options = " ".join([f"-h 127.0.0.1 -p {port} -k {folder}", *(f"-c {setting}" for setting in settings)])
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "-U", "tracegrade", "--auth=trust", "--no-sync", "-E", "UTF8", "--locale=C.UTF-8")

    def __call__(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(f"{self._address}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self._address}/{name}"

    def start(self):
        self._run("pg_ctl", "-w", "-l", f"{self._folder}/log", "-o", self._options, "start")

    def stop(self, mode):
        """`fast` ends every session. `immediate` is a crash, from which the next start recovers."""
        self._run("pg_ctl", "-m", mode, "stop")

    def restart(self, mode, down_seconds=0):
        self.stop(mode)
        try:
            time.sleep(down_seconds)
        finally:
            self.start()

    def _run(self, program, *arguments):
        command = [postgres_programs() / program, "-D", f"{self._folder}/data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def running_postgres(*settings):
    with tempfile.TemporaryDirectory(prefix="tracegrade-pg-") as folder:
        postgres = Postgres(folder, settings)
        postgres.start()
        try:
            yield postgres
        finally:
            postgres.stop("immediate")
