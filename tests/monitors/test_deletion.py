from collections import Counter

import pytest
from sqlalchemy import select

from tests.support.full_store import MARKER, chat, fill, quoting, rows_by_table, tables_holding
from tests.support.rig import IDLE_SECONDS
from tests.support.spans import a_run, export
from tracegrade.collector import deletion, indexing
from tracegrade.collector.tables import traces
from tracegrade.monitors import scoring
from tracegrade.monitors.retention.quotations import WITHHELD
from tracegrade.monitors.retention.requests import SECOND_PASS_AFTER
from tracegrade.store.times import SECOND


def delete(rig, path, **params):
    return rig.api.delete(path, params=params).raise_for_status().json()["traces"]


def listed(rig):
    return {trace["trace_id"] for trace in rig.get("/traces", limit=1000)["items"]}


def assert_consistent(rig):
    tables = rows_by_table(rig)
    keys = {None, *(row.key for row in tables["traces"])}
    assert not {name for name, rows in tables.items() for row in rows if getattr(row, "trace_key", None) not in keys}
    results = Counter(row.evaluator for row in tables["results"])
    for counted in ([row for row in tables["result_totals"] if row.grain == 60], tables["result_counts"]):
        assert Counter(row.evaluator for row in counted for _ in range(row.results)) == results
    assert sum(row.traces for row in tables["services"]) == len(tables["summaries"])
    live = [row for row in tables["summaries"] if not row.is_replay]
    assert sum(row.traces for row in tables["traffic"] if row.grain == 60) == len(live)


def test_nothing_of_a_deleted_trace_is_left_anywhere(rig, model, tmp_path):
    store = fill(rig, model, model.url)
    rig.create("/evalsets/cases/capture", trace_id=store.broken[0].id)
    assert tables_holding(rig, MARKER) >= {
        *("chunks", "trace_texts", "results", "verdicts", "feedback", "labels", "kept_verdicts", "outbox"),
        *("alerts", "deliveries", "drift_streams", "suite_trials"),
    }

    for trace in (store.turns[0], store.replay):
        assert delete(rig, f"/traces/{trace.id}") == 1
    for trace in store.broken:
        delete(rig, f"/traces/{trace.id}")

    assert tables_holding(rig, MARKER) == set()
    assert tables_holding(rig, store.broken[-1].id) == set()
    assert rig.get("/traces", q=MARKER)["items"] == []
    assert_consistent(rig)
    assert len(rig.get("/evalsets/cases/threads")["items"]) == 2
    later = {item["evaluator"]: item for item in rig.scores(store.turns[1].id)["items"]}["quality"]
    assert (later["score"], later["prompt"], later["explanation"]) == (1, None, WITHHELD)
    assert any("Somebody else?" in (item["prompt"] or "") for item in rig.scores(store.other.id)["items"])
    assert rig.get("/suite-runs/1")["verdict"] == "failed"
    rig.wait(60)
    if rig.database.is_sqlite:  # the text index keeps only what a word does not share with the one before it
        assert [path.name for path in tmp_path.iterdir() if MARKER[3:].encode() in path.read_bytes()] == []


def test_a_verdict_that_another_trace_paid_for_goes_too(rig, model):
    rig.monitor(rig.judge(model, "Is {trace.input} polite?"))
    rig.settle(a_run(question="Same"), a_run(question="Different"))
    rig.settle(again := a_run(question="Same"))
    delete(rig, f"/traces/{again.id}")
    assert (len(model.calls), len(rows_by_table(rig)["verdicts"])) == (2, 1)


def test_a_conversation_is_named_by_its_service_where_a_session_id_is_shared(rig):
    ours, theirs = chat(rig, "a/b\0", "One", "Two", "Unread"), chat(rig, "a/b\0", "Three")
    rig.settle(*ours[:2])
    rig.settle(*theirs, service="shop")
    rig.send(ours[2].export())
    assert rig.api.delete("/conversations/a%2Fb%00").status_code == 409
    assert delete(rig, "/conversations/a%2Fb%00", service="tutor") == 3
    assert rig.api.delete("/conversations/a%2Fb%00", params={"service": "tutor"}).status_code == 404
    rig.wait()
    assert listed(rig) == {theirs[0].id}


def test_a_service_goes_in_batches_with_the_traces_that_it_shares(rig, monkeypatch):
    monkeypatch.setattr(deletion, "BATCH", 2)
    rig.monitor()
    shared, unread = a_run(), a_run()
    rig.send(export(shared.spans[:1], "team/old"))
    rig.send(export(shared.spans[1:], "tutor"))
    rig.settle(*(a_run() for _ in range(4)), service="team/old")
    rig.settle(kept := a_run())
    rig.send(unread.export(service="team/old"))
    rig.create("/feedback", trace_id=unread.id, name="thumbs", value=False, comment=MARKER)

    assert delete(rig, "/services/team/old") == 6
    rig.wait(SECOND_PASS_AFTER / SECOND)
    assert listed(rig) == {kept.id}
    assert tables_holding(rig, "team/old") | tables_holding(rig, MARKER) == set()
    assert_consistent(rig)
    assert [rig.api.delete(path).status_code for path in ("/services/team/old", f"/traces/{shared.id}")] == [404, 404]


@pytest.mark.parametrize(("module", "step"), [(indexing, "summarise"), (scoring, "_apply_rules")])
def test_a_trace_can_go_while_the_worker_has_it_in_hand(rig, monkeypatch, caplog, module, step):
    rig.monitor()
    going, staying, real = a_run(), a_run(), getattr(module, step)

    def delete_meanwhile(*arguments):
        rig.api.delete(f"/traces/{going.id}")
        return real(*arguments)

    monkeypatch.setattr(module, step, delete_meanwhile)
    rig.settle(going, staying)
    assert (listed(rig), rig.get("/monitors/health")["last_run"]["status"]) == ({staying.id}, "succeeded")
    assert "failed" not in caplog.text
    assert_consistent(rig)


@pytest.mark.parametrize("position", [0, 1])
def test_a_turn_can_go_while_a_judge_reads_its_conversation(rig, model, position):
    rig.monitor(rig.judge(model, "All of it: {session}", "session"))
    turns = chat(rig, "chat", *(MARKER if n == position else "Hello" for n in range(2)))
    model.script = lambda call: rig.api.delete(f"/traces/{turns[position].id}") and quoting(call)
    rig.settle(*turns)
    rig.wait(IDLE_SECONDS)

    (result,) = rig.scores(turns[1 - position].id)["conversation"]
    assert (result["explanation"], rig.get("/monitors/health")["last_run"]["status"]) == ("PASS\nFine.", "succeeded")
    rig.wait(SECOND_PASS_AFTER / SECOND)
    assert (tables_holding(rig, MARKER), rows_by_table(rig)["erasures"]) == (set(), [])
    assert rig.scores(turns[1 - position].id)["conversation"] == [result]
    assert_consistent(rig)


def test_a_late_span_starts_a_new_trace_with_a_new_key(rig):
    rig.settle(trace := a_run())
    delete(rig, f"/traces/{trace.id}")
    rig.send(export(trace.spans[1:2]))
    assert len(rig.get(f"/traces/{trace.id}")["spans"]) == 1
    with rig.database.read() as connection:
        assert connection.scalar(select(traces.c.key)) > 1
