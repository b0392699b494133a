import gzip
import io
import json

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tests.support.otlp_json import as_otlp_json
from tests.support.spans import TraceBuilder, a_run
from tracegrade.collector.otlp.files import read_requests
from tracegrade.collector.otlp.signals import MEBIBYTE, Malformed

EXPORTS = [a_run().export(), a_run(answer="Ça fait 5.").export()]
WHOLE = b"".join(EXPORTS)
LINES = [as_otlp_json(export) for export in EXPORTS]
PRETTY = json.dumps(json.loads(as_otlp_json(WHOLE)), indent=2, ensure_ascii=False)
FORMS = {
    "protobuf": WHOLE,
    "gzipped protobuf": gzip.compress(WHOLE),
    "length-prefixed protobuf": b"".join(len(export).to_bytes(4) + export for export in EXPORTS),
    "JSON": PRETTY.encode(),
    "JSON with a BOM and CRLF": PRETTY.replace("\n", "\r\n").encode("utf-8-sig"),
    "JSON in UTF-16": PRETTY.encode("utf-16"),
    "a JSON array": b"[" + b",".join(LINES) + b"]",
    "JSON Lines with blanks and metrics": b"\r\n\n".join([b"", LINES[0], b'{"resourceMetrics": []}', LINES[1]]),
    "gzipped JSON Lines": gzip.compress(b"\n".join(LINES)),
}


def requests(content):
    return read_requests(io.BufferedReader(io.BytesIO(content)))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_file_gives_the_same_spans(form):
    (request,) = requests(FORMS[form])
    assert TracesData.FromString(request.body) == TracesData.FromString(WHOLE)
    assert request.records == 6


def test_a_large_export_is_sent_in_parts():
    trace = TraceBuilder()
    for _ in range(10):
        trace.span("big", attributes={"text": "x" * MEBIBYTE})
    assert [request.records for request in requests(trace.export())] == [3, 3, 3, 1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(WHOLE[:-9], "cut short"), (b"a,b\n1,2\n", "not OTLP"), (b'{"spans": []}', "no 'resourceSpans'")],
    ids=range(3),
)
def test_another_kind_of_file_is_named_as_such(content, cause):
    with pytest.raises(Malformed, match=cause):
        list(requests(content))


def test_a_bad_line_is_named_after_the_good_ones_are_given():
    reading = requests(LINES[0] + b"\n" + LINES[1][:200] + b"\n" + LINES[1])
    assert next(reading).records == 6
    with pytest.raises(Malformed, match="Line 2"):
        next(reading)
