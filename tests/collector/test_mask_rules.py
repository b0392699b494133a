import json

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tests.support.spans import TraceBuilder, any_value, key_values
from tracegrade.api.settings import Settings
from tracegrade.collector.chunks import split_export
from tracegrade.collector.masking import masked
from tracegrade.collector.model import plain_attributes
from tracegrade.collector.otlp.signals import Signal
from tracegrade.monitors.fields import validated
from tracegrade.store.errors import Invalid

CARD = "4111111111111111"
MASK = Settings(mask_keys="password, X-Token,customer.*", mask_patterns=[r"\b\d{16}\b", r"Zoë \w+"]).masker()


def stored(body, signal=Signal.TRACES, mask=MASK):
    (chunk,) = split_export(signal, body, 10**6, mask=mask).chunks
    return zstandard.decompress(chunk.payload)


def stored_value(value, key="note", mask=MASK):
    trace = TraceBuilder()
    trace.span("request", attributes={key: value})
    (span,) = TracesData.FromString(stored(trace.export(), mask=mask)).resource_spans[0].scope_spans[0].spans
    return plain_attributes({pair.key: pair.value for pair in span.attributes})[key]


@pytest.mark.parametrize("key", ["password", "db.PASSWORD", "http.request.header.x-token.0", "app.customer.name"])
def test_a_key_is_masked_as_a_name_or_its_ending(key):
    assert stored_value("hunter2", key) == stored_value({"inner": 1}, key) == "[masked]"
    assert stored_value("8", "password_length") == "8"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Pay with {CARD}, not {CARD}1.", f"Pay with [masked], not {CARD}1."),
        ("login?password=hunter2&user=me", "login?password=[masked]&user=me"),
        ("X-Token: Basic abc\nHost: here", "X-Token: [masked]\nHost: here"),
        ("{'password': 'two words', 'n': 1}", "{'password': '[masked]', 'n': 1}"),
        ("{'password': {'a': [1, '}']}, 'n': 1}", "{'password': [masked], 'n': 1}"),
        ('{"a": "{\\"password\\": \\"two words\\"}", "cut', '{"a": "{\\"password\\": \\"[masked]\\"}", "cut'),
        ('{"password": "cut sho', '{"password": "[masked]'),
        (f'{{"card":{CARD}, "n": 1.10}}', '{"card":"[masked]", "n": 1.10}'),
        ('{"password": {"old": ["}"]}, "n": null}', '{"password": "[masked]", "n": null}'),
        ('[{"name": "password", "value": 7}]', '[{"name": "password", "value": "[masked]"}]'),
        (f'["Zo\\u00eb Doe", "a\\n{CARD}"]', '["[masked]", "a\\n[masked]"]'),
        ('{"required": ["password", "user"]}', '{"required": ["password", "user"]}'),
        ("Authorization: Bearer abc", "Authorization: [masked]"),
    ],
)
def test_text_is_masked_and_the_rest_left_as_it_was(text, expected):
    assert stored_value(text) == expected


_TEXT = st.lists(st.sampled_from([CARD, "password", ":", "=", '"', "\\", "\n", " ", "{", "[", "é", "😀"])).map("".join)
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | _TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(_TEXT, inner) | inner.map(json.dumps),
    max_leaves=6,
)


@given(_JSON)
def test_json_stays_json_at_every_depth(value):
    inner = json.dumps({"before": value, "password": value, "card": f"\n{CARD}\n"})
    after = json.loads(json.loads(stored_value(json.dumps({"arguments": inner})))["arguments"])
    assert (after["password"], after["card"]) == ("[masked]", "\n[masked]\n")


def test_an_anchor_fits_each_value_in_json():
    mask = Settings(mask_patterns=r"^\d{4}$").masker()
    assert stored_value('["1234", "12345", 1234]', mask=mask) == '["[masked]", "12345", "[masked]"]'


def test_every_part_of_an_export_is_covered():
    pairs = key_values({"password": "hunter2", "list": [CARD, {"deep": CARD.encode()}], "number": int(CARD)})
    trace = TraceBuilder()
    span = trace.span(CARD, error=CARD, events=[{"name": CARD, "attributes": pairs}], links=[{"attributes": pairs}])
    data = TracesData.FromString(trace.export(resource={"card": CARD}))
    data.resource_spans[0].scope_spans[0].scope.attributes.extend(pairs)
    ids = {"trace_id": span.trace_id, "span_id": span.span_id, "event_name": "gen_ai.user.message"}
    logs = LogsData(resource_logs=[{"scope_logs": [{"log_records": [{**ids, "body": any_value({"content": CARD})}]}]}])
    for signal, message in ((Signal.TRACES, data), (Signal.LOGS, logs)):
        shown = str(message.FromString(stored(message.SerializeToString(), signal)))
        assert (CARD in shown, "hunter2" in shown, "[masked]" in shown) == (False, False, True)


def test_with_no_rules_only_the_built_in_masking_runs():
    assert Settings().masker() is masked


@pytest.mark.parametrize(("pattern", "cause"), [("(?<=a)b", "lookaround"), ("a(", r"missing \)"), ("x*", "empty text")])
def test_a_bad_pattern_is_refused_with_its_cause(pattern, cause):
    with pytest.raises(Invalid, match=f"mask_patterns: .*{cause}"):
        validated(Settings, {"mask_patterns": ["fine", pattern]})
