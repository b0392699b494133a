import os

from tests.support.full_store import MARKER, fill, rows_by_table, tables_holding
from tests.support.rig import ORPHAN_SECONDS, SETTLE_SECONDS
from tests.support.spans import a_run, export
from tracegrade.collector.otlp.signals import MEBIBYTE
from tracegrade.collector.settling import QuietTimes
from tracegrade.monitors.retention.upkeep import Retention
from tracegrade.monitors.worker import Worker
from tracegrade.suites.forgetting import expire_suite_runs

DAY = 86400


def retain(rig, **limits):
    retention = Retention(**limits, more_logs=[expire_suite_runs])
    rig.worker = Worker(
        rig.database, rig.loader, QuietTimes(SETTLE_SECONDS, ORPHAN_SECONDS), rig.clock, retention=retention
    )


def send_bulk(rig, count):
    """Each takes about 22 KB."""
    runs = [a_run(attributes={"blob": os.urandom(20_000)}) for _ in range(count)]
    rig.send(export([span for run in runs for span in run.spans]))
    rig.wait()
    return {run.id for run in runs}


def stored(rig):
    return {row.trace_id.hex() for row in rows_by_table(rig)["traces"]}


def test_age_counts_from_receipt_and_keeps_totals_and_evalsets(rig, model, tmp_path):
    fill(rig, model, model.url)
    rig.api.post(f"/alerts/{rig.get('/alerts', kind='drift')['items'][0]['id']}/accept").raise_for_status()
    rig.wait(600)  # for the judge to try again
    rig.wait(400 * DAY)
    assert len(stored(rig)) > 100
    rig.settle(fresh := a_run(start=1))
    summary, traffic = rig.get("/monitors/health/summary"), rig.get("/services/support/traffic")

    retain(rig, days=30)
    rig.wait(DAY)
    tables = rows_by_table(rig)
    assert stored(rig) == {fresh.id}
    assert (rig.get("/monitors/health/summary"), rig.get("/services/support/traffic")) == (summary, traffic)
    assert [len(tables[name]) for name in ("runs", "suite_runs", "spending", "evalset_threads")] == [1, 0, 1, 1]
    assert rig.get("/alerts", kind="drift")["items"] == []
    assert tables_holding(rig, MARKER) == {"outbox", "deliveries"}  # which have yet to be sent
    assert {row.trace_key for row in tables["trace_tags"]} == {tables["traces"][0].key}


def test_size_deletes_the_oldest_and_then_stops(rig, tmp_path):
    old, new = send_bulk(rig, 250), send_bulk(rig, 50)
    retain(rig, max_bytes=3 * MEBIBYTE)
    rig.wait(60)
    left = stored(rig)
    assert new < left
    assert 40 < len(left & old) < 100
    for _ in range(3):  # on PostgreSQL the dead rows are still there
        rig.wait(60)
    assert len(stored(rig)) > 0.8 * len(left)
    if rig.database.is_sqlite:
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 3.5 * MEBIBYTE


def test_what_is_not_traces_does_not_cost_every_trace(rig, caplog):
    rig.create("/evalsets", name="large", threads=[os.urandom(20_000).hex() for _ in range(100)])
    send_bulk(rig, 30)
    retain(rig, max_bytes=3 * MEBIBYTE)
    for _ in range(3):
        rig.wait(60)
    assert 3 < len(stored(rig)) < 20
    assert caplog.text.count("--retention-mib") == 1
