import sqlite3
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

import pytest

from tests.support.spans import a_run
from tracegrade.collector import backlog, ingest
from tracegrade.collector.ingest import Export, Ingest
from tracegrade.collector.otlp.signals import MEBIBYTE, Signal, Unavailable
from tracegrade.store import database, writers
from tracegrade.store.errors import StorageUnavailable


def send(into):
    return into.submit(Export(Signal.TRACES, a_run().export())).result()


def test_exports_are_refused_while_too_many_traces_are_unread(rig, monkeypatch):
    monkeypatch.setattr(backlog, "_BETWEEN_LOOKS_SECONDS", 0)
    with closing(Ingest(rig.database, MEBIBYTE, rig.clock, max_unread_traces=2)) as limited:
        send(limited)
        send(limited)
        with pytest.raises(Unavailable, match="2 traces are waiting to be read"):
            send(limited)
        rig.wait()
        send(limited)
    rig.wait()
    assert len(rig.get("/traces")["items"]) == 3


def test_an_export_that_has_waited_too_long_is_refused_and_not_stored(sqlite_rig, monkeypatch):
    monkeypatch.setattr(ingest, "_LONGEST_WAIT_SECONDS", -1)
    with pytest.raises(Unavailable, match="busy"):
        send(sqlite_rig.ingest)
    sqlite_rig.wait()
    assert sqlite_rig.get("/traces")["items"] == []


def test_only_a_few_writers_wait_for_a_locked_store(sqlite_rig, tmp_path, monkeypatch):
    monkeypatch.setattr(writers, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(database, "_WAIT_SECONDS", 60)

    def write():
        with sqlite_rig.database.write():
            pass

    with ThreadPoolExecutor(20) as pool, closing(sqlite3.connect(tmp_path / "test.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        ended = as_completed([pool.submit(write) for _ in range(20)])
        refused = [next(ended).exception() for _ in range(12)]
        assert sqlite_rig.get("/traces")["items"] == []
    assert all(isinstance(error, StorageUnavailable) and "too many writes" in str(error) for error in refused)
    assert [each.exception() for each in ended] == [None] * 8
