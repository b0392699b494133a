import os
from concurrent.futures import ThreadPoolExecutor

from tests.support.rig import ORPHAN_SECONDS, SETTLE_SECONDS
from tests.support.spans import SECOND, TraceBuilder, a_run, export
from tracegrade.collector import indexing
from tracegrade.collector.model import structure


def listed(rig):
    return [(row["state"], row["revision"]) for row in rig.get("/traces")["items"]]


def test_a_whole_trace_is_listed_at_once_and_settles_when_quiet(rig):
    rig.send((trace := a_run()).export())
    assert rig.get(f"/traces/{trace.id}")["state"] == "open"
    rig.wait(1)
    assert listed(rig) == [("open", 1)]
    rig.wait(SETTLE_SECONDS - 1)
    assert listed(rig) == [("settled", 1)]


def test_a_new_span_reopens_a_trace_and_a_resent_one_does_not(rig):
    rig.settle(trace := a_run())
    rig.send(trace.export())
    assert rig.get(f"/traces/{trace.id}")["state"] == "settled"
    rig.wait(1)
    assert listed(rig) == [("settled", 1)]

    rig.send(export([trace.tool("late", trace.spans[0])]))
    assert rig.get(f"/traces/{trace.id}")["state"] == "open"
    rig.wait(1)
    assert listed(rig) == [("open", 2)]
    rig.wait()
    assert listed(rig) == [("settled", 2)]
    assert [(each["traces"], each["spans"]) for each in rig.get("/services")["items"]] == [(1, 4)]


def test_a_root_with_a_missing_middle_waits_for_the_orphan_time_and_is_complete(rig):
    trace = a_run()
    trace.tool("stray", os.urandom(8))
    rig.settle(trace)
    assert listed(rig) == [("open", 1)]
    rig.wait(ORPHAN_SECONDS)
    assert [(row["state"], row["complete"]) for row in rig.get("/traces")["items"]] == [("settled", True)]


def test_time_that_the_server_was_down_is_not_quiet(rig):
    rig.send(a_run().export())
    rig.now += 3600 * SECOND
    rig.restart()
    rig.wait(SETTLE_SECONDS - 1)
    assert listed(rig) == [("open", 1)]
    rig.wait(1)
    assert listed(rig) == [("settled", 1)]


def test_a_trace_on_which_the_readers_fail_is_kept_and_stops_no_other(rig, monkeypatch):
    real = structure.agent_label
    monkeypatch.setattr(structure, "agent_label", lambda span: 1 / 0 if span.name == "poison" else real(span))
    rig.monitor()
    good, bad = a_run(), TraceBuilder()
    bad.span("poison", bad.agent())
    rig.settle(bad, good)

    assert rig.scores(good.id)["score"] == 1
    assert [item["reason"] for item in rig.scores(bad.id)["items"]] == ["evaluator_failed"]
    assert len(rig.get(f"/traces/{bad.id}")["spans"]) == 2


def test_an_assistant_takes_the_newest_of_a_backlog_and_leaves_the_workers_share(rig, monkeypatch):
    monkeypatch.setattr(indexing, "_BATCH", 2)
    for trace in (traces := [a_run() for _ in range(7)]):
        rig.send(trace.export())
    rig.now += SECOND
    taken = [indexing.index_batch(rig.database, rig.loader, rig.now, assisting=True) for _ in range(3)]
    assert taken == [2, 1, 0]
    assert {row["trace_id"] for row in rig.get("/traces")["items"]} == {trace.id for trace in traces[4:]}


def test_a_batch_read_by_several_at_once_counts_once(rig):
    rig.send(export([span for _ in range(200) for span in a_run().spans]))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: indexing.index_batch(rig.database, rig.loader, rig.now + SECOND), range(3)))
    assert [(each["traces"], each["spans"]) for each in rig.get("/services")["items"]] == [(200, 600)]
    assert set(listed(rig)) == {("open", 1)}
