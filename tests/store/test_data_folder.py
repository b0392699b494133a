"""Backups, privacy and refusals, through the real command."""

import sqlite3
import stat
import threading
import time
from contextlib import closing

import pytest
from typer.testing import CliRunner

from tests.support.rig import Rig
from tests.support.server import Server, eventually
from tests.support.spans import a_run
from tracegrade.api.cli.main import app
from tracegrade.api.settings import Settings


def run(*arguments, typed=None):
    return CliRunner().invoke(app, list(map(str, arguments)), input=typed, catch_exceptions=False)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_backup_taken_under_ingest_is_restored_with_all_that_was_acknowledged(tmp_path, runner):
    acknowledged, stop = [], threading.Event()
    with closing(Rig(tmp_path / "live" / "tracegrade.db", runner)) as rig:
        rig.now = time.time_ns()  # the restored server has the real clock
        rig.monitor(interval_seconds=1)

        def send():
            while not stop.is_set() and len(acknowledged) < 500:
                rig.send((trace := a_run()).export())
                acknowledged.append(trace.id)

        (sender := threading.Thread(target=send)).start()
        before = eventually(lambda: len(acknowledged) >= 5 and list(acknowledged))
        result = run("backup", tmp_path / "copy.db", "--data-dir", tmp_path / "live")
        stop.set()
        sender.join()
    assert (result.exit_code, "secret.key" in result.stdout, mode(tmp_path / "copy.db")) == (0, True, 0o600)

    (data := tmp_path / "data").mkdir(0o755)
    (tmp_path / "copy.db").rename(data / "tracegrade.db")
    with Server(tmp_path, TRACEGRADE_MASK_PATTERNS="nothing\n\\d{4,}", TRACEGRADE_RETENTION_MIB="64") as server:
        assert mode(data) == 0o700
        assert {server.scores(trace_id)["score"] for trace_id in before} == {1}
        server.send((trace := a_run(question="My PIN is 1234")).export())
        assert server.get(f"/traces/{trace.id}")["input"] == "My PIN is [masked]"
        assert run("delete", "trace", trace.id, "--server", server.url, typed="n\n").exit_code == 1
        assert run("delete", "trace", trace.id, "--yes", "--server", server.url).stdout == "Deleted 1 trace.\n"
        assert "no such conversation" in run("delete", "conversation", "chat", "-y", "--server", server.url).stderr
        assert run("delete", "service", "tutor", "--server", server.url, typed="y\n").exit_code == 0
        assert server.get("/traces")["items"] == []


def test_a_backup_that_cannot_be_made_says_why_and_leaves_nothing(tmp_path):
    (broken := tmp_path / "tracegrade.db").write_text("Not a database. " * 100)
    for cause, *arguments in (
        ("already exists", broken, "--data-dir", tmp_path),
        ("not a database", tmp_path / "copy.db", "--data-dir", tmp_path),
        ("No such file", tmp_path / "missing" / "copy.db", "--data-dir", tmp_path),
        ("no database at", tmp_path / "copy.db", "--data-dir", tmp_path / "missing"),
        ("pg_dump", tmp_path / "copy.db", "--database-url", "postgresql://127.0.0.1/unused"),
    ):
        result = run("backup", *arguments)
        assert (result.exit_code, cause in result.stderr) == (1, True), result.stderr
    assert list(tmp_path.iterdir()) == [broken]


@pytest.mark.parametrize(
    ("before", "neighbour", "after"), [(0o755, "", 0o700), (0o755, "x", 0o755), (0o1777, "", 0o1777)]
)
def test_a_folder_is_made_private_only_if_it_is_ours_alone(tmp_path, before, neighbour, after):
    ours = [tmp_path / name for name in ("tracegrade.db", "tracegrade.db-wal", "secret.key")]
    for path in (*ours, tmp_path / neighbour):
        path.touch()
        path.chmod(0o755)
    tmp_path.chmod(before)
    Settings(data_dir=tmp_path).make_data_private()
    assert (mode(tmp_path), mode(tmp_path / neighbour), {*map(mode, ours)}) == (after, after, {0o700})


@pytest.mark.parametrize("journal", ["delete", "wal", "wal, after a crash"])
def test_a_newer_database_is_refused_byte_for_byte(tmp_path, journal):
    (data := tmp_path / "data").mkdir()

    def contents(folder):
        return {path.name: path.read_bytes() for path in folder.glob("tracegrade.db*") if path.suffix != ".db-shm"}

    with closing(sqlite3.connect(tmp_path / "tracegrade.db")) as newer:
        newer.executescript(f"PRAGMA journal_mode = {journal.partition(',')[0]}")
        newer.executescript("CREATE TABLE tracegrade_version AS SELECT '9999' AS version_num")
        crashed = contents(tmp_path)
    for name, content in (before := crashed if "crash" in journal else contents(tmp_path)).items():
        (data / name).write_bytes(content)

    result = run("serve", "--data-dir", data, "--port", 0, "--grpc-port", 0)
    assert (result.exit_code, "newer Tracegrade (schema 9999)" in result.stderr) == (1, True)
    assert contents(data) == before
    assert not (data / "secret.key").exists()
