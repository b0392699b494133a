"""Damaged recordings go the whole way: decoded, read, summarised, served, and put to every rule and built-in judge."""

import gzip
import json
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tests.fuzz.damage import ODD_JSON, ODD_VALUES, damaged_bytes, damaged_json
from tests.fuzz.effort import fuzzed
from tests.support.otlp_json import as_otlp_json
from tests.support.spans import EPOCH, any_value
from tracegrade.collector.chunks import split_export
from tracegrade.collector.detail import describe_trace
from tracegrade.collector.json_text import mend_split_characters
from tracegrade.collector.lookup import StoredTrace
from tracegrade.collector.model import Trace
from tracegrade.collector.otlp.compression import decompress
from tracegrade.collector.otlp.json_encoding import json_to_protobuf
from tracegrade.collector.otlp.signals import MEBIBYTE, Malformed, Signal, TooLarge
from tracegrade.collector.summary import summarise
from tracegrade.evaluators.expected import Expected, ExpectedCall
from tracegrade.evaluators.judge.catalogue import JUDGES
from tracegrade.evaluators.judge.judge import Judge
from tracegrade.evaluators.judge.template import Prompt
from tracegrade.evaluators.rules.catalogue import RULES
from tracegrade.evaluators.targets import targets

RECORDINGS = sorted(path for path in Path(__file__).parents[1].glob("recordings/*/*.pb") if ".logs." not in path.name)
WITH_LOGS = [path for path in RECORDINGS if path.with_suffix(".logs.pb").exists()]
PARAMS = {
    "tool_coverage": {"required_tools": ["sumTool"]},
    "sequence_adherence": {"expected_sequence": ["sumTool", "subtractTool"]},
    "forbidden_tools": {"forbidden_tools": ["drop_table"]},
    "content_coverage": {"required_patterns": [r"\d+"]},
    "content_safety": {"prohibited_strings": ["password"]},
    "output_json_schema": {"schema": {"type": "object", "properties": {"a": {"multipleOf": 0.1}}}},
}
EVERY_RULE = [rule.model_validate(PARAMS.get(name, {})) for name, rule in RULES.items()]
EVERY_JUDGE = [Judge(spec, spec.params_model()()) for _, spec in JUDGES.values()]
CASE = Expected("5", (ExpectedCall("sumTool", {"a": 2, "b": 3}),), ("never",))

recordings = st.sampled_from(RECORDINGS) | st.sampled_from(WITH_LOGS)
randoms = st.integers().map(Random)


def exports_of(path):
    logs = {Signal.LOGS: path.with_suffix(".logs.pb").read_bytes()} if path in WITH_LOGS else {}
    return {Signal.TRACES: path.read_bytes(), **logs}


def message_type(signal):
    return TracesData if signal is Signal.TRACES else LogsData


def go_the_whole_way(exports, caplog):
    """A reader or evaluator that raises is caught and logged, so the log is what tells."""
    stored = {signal: {} for signal in Signal}
    for signal, body in exports.items():
        for chunk in split_export(signal, body, 64 * MEBIBYTE).chunks:
            stored[signal][chunk.trace_id] = [zstandard.decompress(chunk.payload)]
    caplog.clear()
    for trace_id, spans in stored[Signal.TRACES].items():
        trace = Trace(spans, stored[Signal.LOGS].get(trace_id, ()))
        assert summarise(trace, EPOCH).records == trace.records
        describe_trace(StoredTrace(1, "live", EPOCH, 1, trace.records, 0, None, 1, False), trace).model_dump_json()
        for level in ("trace", "agent", "llm", "session"):
            for target in targets(trace, level):
                evaluate(replace(target, expected=CASE), level)
    assert caplog.text == ""


def evaluate(target, level):
    for outcome in (rule.run(target) for rule in EVERY_RULE if level in rule.levels):
        assert outcome.score is None or 0 <= outcome.score <= 1
        assert outcome.explanation.encode()
    for prepared in (judge.prepare(target, 8000) for judge in EVERY_JUDGE if judge.spec.level == level):
        assert (prepared.text if isinstance(prepared, Prompt) else prepared.explanation).encode()


@fuzzed(60)
@given(path=recordings, random=randoms, form=st.sampled_from(["protobuf", "json bytes", "json values"]))
def test_a_damaged_export_is_refused_or_goes_the_whole_way(path, random, form, caplog):
    exports = exports_of(path)
    signal = random.choice(list(exports))
    with suppress(Malformed):
        if form == "protobuf":
            exports[signal] = damaged_bytes(exports[signal], random)
        else:
            body = as_otlp_json(exports[signal], message_type(signal))
            if form == "json bytes":
                body = damaged_bytes(body, random)
            else:
                body = json.dumps(damaged_json(json.loads(body), random)).encode()
            exports[signal] = json_to_protobuf(signal, body)
        go_the_whole_way(exports, caplog)


def damage_attributes(holder, random, share):
    for pair in holder.attributes:
        if random.random() < share:
            try:
                pair.value.string_value = json.dumps(
                    damaged_json(json.loads(pair.value.string_value), random, ODD_JSON)
                )
            except ValueError:
                pair.value.CopyFrom(any_value(random.choice(ODD_VALUES)))


def damage_span(span, others, random, share):
    for holder in (span, *span.events):
        damage_attributes(holder, random, share)
    for field, choices in (
        ("parent_span_id", [b"", random.choice(others).span_id]),
        ("span_id", [random.choice(others).span_id]),
        ("start_time_unix_nano", [0, 1, 2**64 - 1]),
        ("end_time_unix_nano", [0, 1, 2**64 - 1]),
        ("name", ["", random.choice(others).name]),
        ("kind", [-1, 2, 3, 99]),
    ):
        if random.random() < share / 2:
            setattr(span, field, random.choice(choices))
    if random.random() < share / 2:
        span.status.code = 2


@fuzzed(100)
@given(path=recordings, random=randoms, share=st.sampled_from([0.03, 0.1, 0.4]))
def test_a_trace_with_odd_values_and_an_odd_shape_goes_the_whole_way(path, random, share, caplog):
    parsed = {signal: message_type(signal).FromString(body) for signal, body in exports_of(path).items()}
    resources = parsed[Signal.TRACES].resource_spans
    spans = [span for resource in resources for scope in resource.scope_spans for span in scope.spans]
    for resource in resources:
        damage_attributes(resource.resource, random, share)
    for span in spans:
        damage_span(span, spans, random, share)
    for resource in parsed.get(Signal.LOGS, LogsData()).resource_logs:
        for record in (record for scope in resource.scope_logs for record in scope.log_records):
            for pair in record.body.kvlist_value.values:
                if random.random() < share:
                    pair.value.CopyFrom(any_value(random.choice(ODD_VALUES)))
    go_the_whole_way({signal: export.SerializeToString() for signal, export in parsed.items()}, caplog)


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
@fuzzed(30)
@given(sizes=st.lists(st.integers(0, 100_000), min_size=1, max_size=3), random=randoms)
def test_compressed_streams_give_back_what_went_in_or_are_refused(encoding, compress, sizes, random):
    parts = [random.randbytes(size) for size in sizes]
    body, plain = b"".join(map(compress, parts)), b"".join(parts)
    assert decompress(body, encoding, len(plain)) == plain
    with pytest.raises(TooLarge):
        decompress(body + compress(b"x"), encoding, len(plain))
    with suppress(Malformed):
        assert plain.startswith(decompress(damaged_bytes(body, random), encoding, MEBIBYTE))


@fuzzed(100)
@given(st.lists(st.sampled_from(["\ud83d", "\ude00", "\\", "ud83d", "ude00", "\0", "a"])).map("".join))
def test_mending_replaces_the_halves_of_characters_and_nothing_else(text):
    mended = json.loads(mend_split_characters(json.dumps(text).encode()))
    assert mended == text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
