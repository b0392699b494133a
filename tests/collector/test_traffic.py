from alembic import command
from sqlalchemy import select, text

from tests.support.spans import EPOCH, SECOND, TraceBuilder, a_run, export
from tracegrade.api.schema import metadata
from tracegrade.collector.replays import register_replays
from tracegrade.collector.tables import summaries, traffic
from tracegrade.collector.traffic import take_out_of_traffic
from tracegrade.store.migrate import alembic_config


def counts(rig, service="tutor", **query):
    items = rig.get(f"/services/{service}/traffic", **query)["items"]
    return [(item["start"][11:16], item["traces"], item["failed"]) for item in items]


def version(name):
    return {"service.version": name}


def a_failed_run(start=EPOCH):
    trace = TraceBuilder(start)
    trace.agent(error="it broke")
    return trace


def test_traces_and_failed_runs_are_counted_by_bucket(rig):
    rig.settle(a_run(), a_failed_run(EPOCH + 90 * SECOND), a_run(start=EPOCH + 3700 * SECOND), service="a/b")
    assert counts(rig, "a/b") == [("08:00", 2, 1), ("09:00", 1, 0)]
    assert counts(rig, "a/b", bucket="day") == [("00:00", 3, 1)]
    touched = {"since": "2027-01-15T08:01:45Z", "until": "2027-01-15T09:00:00Z"}
    assert counts(rig, "a/b", bucket="minute", **touched) == [("08:01", 1, 1)]
    assert rig.api.get("/services/other/traffic").status_code == 404


def test_a_bucket_names_the_versions_of_its_own_service(rig):
    rig.settle(a_run(), resource=version("1"))
    rig.settle(trace := a_run(), a_run(start=EPOCH + 3700 * SECOND), resource=version("2"))
    rig.send(export([trace.span("query", trace.spans[0])], service="database"))
    rig.wait()
    assert counts(rig) == [("08:00", 2, 0), ("09:00", 1, 0)]
    assert [each["versions"] for each in rig.get("/services/tutor/traffic")["items"]] == [["1", "2"], ["2"]]
    assert [each["versions"] for each in rig.get("/services/database/traffic")["items"]] == [[]]


def test_a_late_span_moves_its_trace_and_a_resend_or_reindex_changes_nothing(rig):
    trace = TraceBuilder(EPOCH - 1_000_000)
    root = trace.span("request", error="it broke")
    rig.send(export([trace.agent(parent=root)]))
    rig.wait()
    assert counts(rig) == [("08:00", 1, 0)]
    for _ in range(2):
        rig.send(export([root], service="gateway"))
        rig.wait()
        rig.api.post("/reindex").raise_for_status()
        assert counts(rig) == counts(rig, "gateway") == [("07:00", 1, 1)]


def test_replays_are_left_out_and_deleted_traces_are_taken_out(rig):
    replay = a_run()
    with rig.database.write() as connection:
        register_replays(connection, [replay.id], [], rig.now)
    rig.settle(replay, a_failed_run())
    assert counts(rig) == [("08:00", 1, 1)]
    with rig.database.write() as connection:
        take_out_of_traffic(connection, connection.execute(select(summaries)).all())
        assert set(connection.execute(select(traffic.c.traces, traffic.c.failed))) == {(0, 0)}
    assert counts(rig) == []


def test_the_migration_counts_stored_traces_as_indexing_does(rig):
    rig.settle(a_run(), a_failed_run(), a_run(start=EPOCH + 3700 * SECOND), service="nul\0", resource=version("\0"))
    with rig.database.write() as connection:
        indexed = set(connection.execute(select(traffic)))
        connection.execute(text("DROP TABLE traffic"))
        connection.execute(text("DROP INDEX ix_trace_scores_worst"))
        config = alembic_config(connection, metadata, rig.vault)
        command.stamp(config, "0010")
        command.upgrade(config, "0011")
        assert set(connection.execute(select(traffic))) == indexed != set()
