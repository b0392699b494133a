"""One trace that cannot be read holds up no other: not their listing, rules, judges, conversations or drift."""

import inspect

import pytest
from sqlalchemy import select

from tests.fuzz.effort import IS_LONG
from tests.support.server import Server, eventually
from tests.support.spans import SECOND, a_run, export
from tracegrade.collector import model as trace_model
from tracegrade.collector.model import tree
from tracegrade.collector.model.lazy import lazy
from tracegrade.collector.tables import chunks, traces
from tracegrade.store.database import Database

FACTS = [
    (holder, name)
    for holder in (trace_model.Trace, trace_model.AgentRun, trace_model.LlmCall, trace_model.ToolCall)
    for name, member in inspect.getmembers_static(holder)
    if isinstance(member, property | lazy) and name != "trace_id"
]
# One for each place where a fact is read outside an evaluator.
TELLING_FACTS = {("Trace", "session_id"), ("Trace", "history"), ("LlmCall", "model"), ("LlmCall", "system_prompt")}
CHECKS = ("step_success_rate", "token_efficiency", "quality", "whole")


def watch(rig, model):
    on_turns = rig.judge(model, "Is {trace.output} right, after {trace.history}?")
    on_conversations = rig.judge(model, "Was {session.output} right?", "session", "whole")
    rig.monitor("step_success_rate", {"evaluator": "token_efficiency", "level": "llm"}, on_turns, on_conversations)


def runs(rig, count, **fields):
    start = rig.now - SECOND
    return [
        a_run(start=start + n, attributes={"gen_ai.conversation.id": f"{start}-{n}"}, **fields) for n in range(count)
    ]


def send(rig, batch, version="1"):
    rig.send(export([span for trace in batch for span in trace.spans], resource={"service.version": version}))


def corrupt(database, trace):
    key = select(traces.c.key).where(traces.c.trace_id == bytes.fromhex(trace.id)).scalar_subquery()
    with database.write() as connection:
        payload = bytearray(connection.scalar(select(chunks.c.payload).where(chunks.c.trace_key == key)))
        payload[len(payload) // 2] ^= 1
        connection.execute(chunks.update().where(chunks.c.trace_key == key).values(payload=bytes(payload)))


def spoil(monkeypatch, holder, name, spoiled, error):
    ids, fact = {span.span_id for trace in spoiled for span in trace.spans}, inspect.getattr_static(holder, name)

    def read(self):
        if self.span.id in ids:
            raise error
        return fact.__get__(self)

    forget = property(read, lambda self, value: None)  # a lazy fact stores itself once read
    monkeypatch.setattr(holder, name, forget, raising=False)


def finish(rig):
    for seconds in (1, 30, 300):
        rig.wait(seconds)


def statuses(rig, trace):
    scores = rig.scores(trace.id)
    assert scores["state"] == "done"
    return {item["evaluator"]: item["status"] for item in scores["items"]}


def check_the_others(rig, bad, good):
    assert len(rig.get("/traces")["items"]) == 1 + len(good)
    assert [statuses(rig, trace) for trace in good] == [dict.fromkeys(CHECKS, "scored")] * len(good)
    assert statuses(rig, bad).keys() == set(CHECKS)


@pytest.mark.parametrize("stage", ["received", "listed", "waiting for its judges"])
def test_a_corrupt_chunk_gets_errors_and_the_others_get_scores(rig, model, stage):
    watch(rig, model)
    first, bad, last = batch = runs(rig, 3)
    send(rig, batch)
    if stage != "received":
        rig.wait(1 if stage == "listed" else 30, judges=False)
    corrupt(rig.database, bad)
    finish(rig)

    check_the_others(rig, bad, [first, last])
    assert statuses(rig, bad)["quality"] == "error"
    assert rig.get(f"/traces/{bad.id}")["spans"][0]["name"] == "This trace could not be read"


@pytest.mark.parametrize("error", [RecursionError, MemoryError])
def test_a_trace_whose_spans_raise_gets_errors_and_the_others_get_scores(sqlite_rig, model, monkeypatch, error):
    watch(sqlite_rig, model)
    first, bad, last = batch = runs(sqlite_rig, 3)

    def classify(span, real=tree.classify):
        if span.id == bad.spans[0].span_id:
            raise error
        real(span)

    monkeypatch.setattr(tree, "classify", classify)
    send(sqlite_rig, batch)
    finish(sqlite_rig)

    check_the_others(sqlite_rig, bad, [first, last])
    assert statuses(sqlite_rig, bad) == dict.fromkeys(CHECKS, "error")


@pytest.mark.parametrize(
    ("holder", "name"), [fact for fact in FACTS if IS_LONG or (fact[0].__name__, fact[1]) in TELLING_FACTS]
)
def test_any_one_fact_may_raise_when_it_is_asked_for(sqlite_rig, model, monkeypatch, holder, name):
    watch(sqlite_rig, model)
    first, bad, last = batch = runs(sqlite_rig, 3)
    spoil(monkeypatch, holder, name, [bad], MemoryError)
    send(sqlite_rig, batch)
    finish(sqlite_rig)
    check_the_others(sqlite_rig, bad, [first, last])


@pytest.mark.parametrize("fault", ["corrupt", "raises"])
def test_drift_is_found_though_the_traces_that_would_explain_it_cannot_be_read(sqlite_rig, monkeypatch, fault):
    rig = sqlite_rig
    send(rig, before := runs(rig, 60))
    finish(rig)
    if fault == "raises":
        spoil(monkeypatch, trace_model.LlmCall, "system_prompt", before, RecursionError)
    for trace in before if fault == "corrupt" else ():
        corrupt(rig.database, trace)
    send(rig, runs(rig, 40, tools=()), version="2")
    finish(rig)
    assert [alert["subject"] for alert in rig.get("/alerts", kind="drift")["items"]] == ["sumTool"]


@pytest.mark.skipif(not IS_LONG, reason="Only `make fuzz` starts the judges' process for this.")
def test_the_servers_own_processes_go_on_past_a_corrupt_chunk(tmp_path, database_url, model):
    is_sqlite = database_url.startswith("sqlite")
    with Server(tmp_path, None if is_sqlite else database_url) as server:
        first, bad, last = batch = [a_run() for _ in range(3)]
        server.send(export([span for trace in batch for span in trace.spans]))
        eventually(lambda: [row["state"] for row in server.get("/traces")["items"]] == ["settled"] * 3)
        database = Database(tmp_path / "data/tracegrade.db" if is_sqlite else database_url)
        corrupt(database, bad)
        database.close()
        server.create("/providers", name="judge", model="openai/judge", api_base=model.url)
        judge = {"evaluator": "relevance", "params": {"provider": "judge"}}
        server.create("/monitors", name="past", type="past", evaluators=["step_success_rate", judge])
        found = [{item["status"] for item in server.scores(trace.id)["items"]} for trace in (first, bad, last)]
    assert found == [{"scored"}, {"error"}, {"scored"}]
