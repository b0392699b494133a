from hypothesis import given, settings
from hypothesis import strategies as st

from tracegrade.collector.otlp.enclosing import enclose
from tracegrade.collector.otlp.schemas import Envelope

# Around each length at which a varint gains a byte.
BLOBS = st.builds(
    lambda edge, offset: b"x" * max(edge + offset, 0), st.sampled_from([0, 1 << 7, 1 << 14]), st.integers(-12, 2)
)


@settings(derandomize=True, max_examples=200)
@given(BLOBS, st.text(max_size=3), BLOBS, st.text(max_size=3), st.lists(BLOBS, max_size=4))
def test_protobuf_reads_back_what_was_enclosed(resource, resource_url, scope, scope_url, records):
    export = Envelope()
    holder = export.resource_spans.add(resource=resource, schema_url=resource_url)
    inner = holder.scope_spans.add(scope=scope, schema_url=scope_url, spans=records)
    assert Envelope.FromString(enclose(holder, inner, records)) == export
