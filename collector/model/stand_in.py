"""What takes the place of a trace that cannot be read, so that it gets its errors and holds up no other."""

import logging

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tracegrade.collector.model.trace import Trace

log = logging.getLogger(__name__)


def stand_in(trace_id: str) -> Trace:
    """Call it while handling the exception, which it logs."""
    log.exception("Trace %s could not be read.", trace_id)
    export = TracesData()
    spans = export.resource_spans.add().scope_spans.add().spans
    spans.add(trace_id=bytes.fromhex(trace_id), span_id=b"\xff" * 8, name="This trace could not be read")
    trace = Trace([export.SerializeToString()], interpret=False)
    trace.records = 0
    return trace
