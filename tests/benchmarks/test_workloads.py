import json
import time
from collections import Counter
from functools import partial

import pytest

from benchmarks import REPOSITORY
from benchmarks.measures import request_bodies
from benchmarks.senders import JSON, PROTOBUF, grpc_sender, http_sender, send_all
from benchmarks.waiting import Failure
from benchmarks.workloads import sources
from benchmarks.workloads.otlp import Export, spans_of, strings_of
from benchmarks.workloads.template import Template
from benchmarks.workloads.workload import build
from tests.support.server import Server, eventually
from tracegrade.collector.model import Trace

NOW = time.time_ns()
SPANS, TRACES = 840, 131  # in one copy of every recording


@pytest.fixture(scope="module")
def templates():
    return {"small": list(map(Template, sources.small())), "large": list(map(Template, sources.large()))}


def json_values(export):
    """For each string, whether it is a JSON object or array."""

    def is_json(text):
        try:
            return isinstance(json.loads(text), dict | list)
        except ValueError:
            return False

    return [is_json(value.string_value) for value in strings_of(export)]


@pytest.mark.parametrize(("name", "span_bytes"), [("small", 2610), ("large", 8700)])
def test_a_workload_keeps_its_size_and_fills_its_requests(templates, name, span_bytes):
    workload = build(templates[name], 2 * SPANS, 1, NOW)
    assert len(set(workload.trace_ids)) == 2 * TRACES
    assert workload.size / workload.spans == pytest.approx(span_bytes, rel=0.01)
    batches = [list(spans_of(Export.FromString(body))) for body in workload.batches()]
    assert [len(batch) for batch in batches] == [512, 512, 512, 144]
    spans = [span for batch in batches for span in batch]
    assert len({span.span_id for span in spans}) == 2 * SPANS
    days_ago = {(NOW - span.start_time_unix_nano) // (86400 * 10**9) for span in spans}
    assert days_ago == set(range(8))


def test_the_seed_decides_the_bytes(templates):
    first, again, other = (build(templates["small"], 100, seed, NOW) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("name", ["small", "large"])
def test_json_inside_attributes_stays_valid(templates, name):
    for source, template in zip(sources.small(), templates[name], strict=True):
        [copy] = build([template], 1, 1, NOW).copies
        assert json_values(Export.FromString(copy.body)) == json_values(source.export)


def test_a_file_is_replayed_under_fresh_ids(tmp_path):
    export = sources.small()[0].export
    (tmp_path / "spans.pb").write_bytes(export.SerializeToString())
    workload = build(list(map(Template, sources.from_file(tmp_path / "spans.pb"))), 100, 1, NOW)
    spans = [span for body in workload.batches() for span in spans_of(Export.FromString(body))]
    assert len({span.span_id for span in [*spans, *spans_of(export)]}) == len(spans) + len(list(spans_of(export)))


def test_tracegrade_reads_every_copy_as_it_reads_the_recordings_but_with_other_text(templates, tmp_path):
    with Server(tmp_path) as server:
        port, grpc_port = (int(address.rpartition(":")[2]) for address in (server.url, server.grpc))
        protobuf = partial(http_sender, port, PROTOBUF, {})
        loads = [
            ("small", "http", protobuf),
            ("small", "single", protobuf),
            ("small", "json", partial(http_sender, port, JSON, {})),
            ("large", "grpc", partial(grpc_sender, grpc_port)),
        ]
        send_all([source.export.SerializeToString() for source in sources.small()], protobuf, 1)
        copies = []
        for seed, (name, transport, connect) in enumerate(loads):
            workload = build(templates[name], SPANS, seed, NOW)
            send_all(request_bodies(workload, transport), connect, 4)
            copies.append(workload.trace_ids)
        eventually(lambda: sum(service["spans"] for service in server.get("/services")["items"]) == 5 * SPANS)
        recorded = {row["trace_id"]: row for row in server.get("/traces", limit=1000)["items"]}
        with pytest.raises(Failure, match="400"):
            send_all([b"not protobuf"], protobuf, 4)

    def shapes(rows):
        counts = ("service", "span_count", "llm_call_count", "input_tokens", "error", "complete", "tool_names")
        return Counter(repr([*(row[key] for key in counts), not row["input"], not row["output"]]) for row in rows)

    assert len(recorded) == 5 * TRACES
    copied = [[recorded.pop(trace_id) for trace_id in trace_ids] for trace_ids in copies]
    assert all(shapes(rows) == shapes(recorded.values()) for rows in copied)
    for field in ("input", "output", "session_id"):
        values = [{row[field] for row in rows} - {None} for rows in (recorded.values(), *copied)]
        assert len(set().union(*values)) >= 0.98 * sum(map(len, values))  # two very short texts can be alike


def read_copies(found, copies):
    templates = list(map(Template, found))
    spans = copies * sum(1 for source in found for _ in spans_of(source.export))
    return [Trace([copy.body]) for copy in build(templates, spans, 1, NOW).copies]


def test_copies_of_a_replayed_file_say_different_things_in_the_same_shape():
    first, second = read_copies(sources.from_file(REPOSITORY / "tests/recordings/strands/multi_step.pb"), 2)
    assert first.input != second.input
    assert [call.name for call in first.tool_calls] == [call.name for call in second.tool_calls] != []


def test_labelled_copies_give_each_filter_something_to_find():
    traces = read_copies(sources.labelled(sources.small()[:3], version="1.7"), 2)
    assert {trace.version for trace in traces} == {"1.7"}
    assert {trace.environment for trace in traces} == {"production", "staging"}
    assert {trace.attributes["tenant"] for trace in traces} == {"t0", "t1", "t2"}
    assert len({trace.user_id for trace in traces}) == len(traces)
