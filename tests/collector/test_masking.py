import json

import pytest
import zstandard
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

from tests.support.spans import TraceBuilder, any_value, key_values
from tracegrade.collector.chunks import split_export
from tracegrade.collector.model import Trace, plain_attributes
from tracegrade.collector.otlp.signals import Signal

SECRET = "s3cr3t-0123456789-abcdefghij"


def stored(body, signal=Signal.TRACES):
    (chunk,) = split_export(signal, body, 10**6).chunks
    return zstandard.decompress(chunk.payload)


def stored_attributes(attributes):
    trace = TraceBuilder()
    trace.span("request", attributes=attributes)
    return plain_attributes(Trace([stored(trace.export())]).spans[0].attributes)


@pytest.mark.parametrize(
    "key",
    [
        *("http.request.header.authorization", "http.request.header.Cookie", "http.response.header.set_cookie"),
        *("rpc.grpc.request.metadata.authorization", "ai.request.headers.Proxy-Authorization", "AUTHORIZATION"),
        *("http.request.header.x-api-key", "gen_ai.auth.code_verifier", "http.request.header.authorization.0"),
    ],
)
def test_a_credential_attribute_is_masked_whatever_it_holds(key):
    assert stored_attributes({key: "plain", "other": 1}) == {key: "[masked]", "other": 1}
    assert stored_attributes({key: ["a", "b"]}) == {key: ["[masked]", "[masked]"]}


@pytest.mark.parametrize(
    "value",
    [
        {"headers": {"Authorization": SECRET[:6]}},
        {"authorization": f"Bearer {SECRET}"},
        json.dumps({"headers": {"Authorization": f"Bearer {SECRET}"}}),
        json.dumps({"arguments": json.dumps({"Cookie": f"theme=dark; sid={SECRET}"})}),
        repr({"authorization": f"Basic {SECRET}", "api_key": SECRET}),
        repr([(b"authorization", f"Bearer {SECRET}".encode())]),
        f"curl -H 'Authorization: Token {SECRET}' example.test",
        f'Cookie: sid="{SECRET}"',
        f"Authorization:  Bot {SECRET}",
        f"GET /search?api_key={SECRET}&page=2",
        f"refused Bearer {SECRET}",
        json.dumps({"apiKey": SECRET}),
        json.dumps([{"name": "Cookie", "value": f"sid={SECRET}"}]),
        json.dumps({"Authorization": [f"Basic {SECRET}"]}, indent=2),
        {"authorization": [f"Basic {SECRET}"]},
    ],
)
def test_a_credential_inside_a_value_is_masked(value):
    kept = str(stored_attributes({"input.value": value}))
    assert SECRET[:6] not in kept
    assert "[masked]" in kept


def test_json_stays_json_when_part_of_it_is_masked():
    arguments = json.dumps({"Authorization": f"Bearer {SECRET}", "page": 2})
    kept = stored_attributes({"input.value": json.dumps({"arguments": arguments})})["input.value"]
    assert json.loads(json.loads(kept)["arguments"]) == {"Authorization": "[masked]", "page": 2}


def test_words_that_only_sound_like_credentials_are_kept():
    attributes = {
        "order.authorization": "approved",
        "claim": '{"prior_authorization": "PA-2027-0001234567890", "card_authorization": 12345678901234567890}',
        "advice": "For authorization, https://example.test/v2/oauth/start. Authorization: 2027-01-15T08:00:00Z",
        "favourite.cookie": "oatmeal",
        "arguments": {"cookie": "oatmeal", "authorization": "pending"},
        "text": 'Prior authorization: basic care is covered. {"cookie": "ginger"}. Where is my api_key: lost?',
    }
    assert stored_attributes(attributes) == attributes


def test_credentials_are_masked_wherever_attributes_can_be():
    header = {"http.request.header.authorization": SECRET}
    holder = {"attributes": key_values(header)}
    trace = TraceBuilder()
    span = trace.span(
        f"GET /?api_key={SECRET}", error=f"401 for Authorization: Bearer {SECRET}", events=[holder], links=[holder]
    )
    ids = {"trace_id": span.trace_id, "span_id": span.span_id}
    records = [{**ids, "event_name": "gen_ai.choice", "body": any_value(header)}]
    logs = LogsData(resource_logs=[{"scope_logs": [{"scope": holder, "log_records": records}]}])

    for kept, masks in ((stored(trace.export(resource=header)), 5), (stored(logs.SerializeToString(), Signal.LOGS), 2)):
        assert SECRET.encode() not in kept
        assert kept.count(b"[masked]") == masks
