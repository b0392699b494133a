"""Results as `gen_ai.evaluation.result` events: https://opentelemetry.io/docs/specs/semconv/gen-ai/gen-ai-events/"""

from collections.abc import Collection, Mapping, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_INFO, SEVERITY_NUMBER_WARN
from sqlalchemy import Connection, select

from tracegrade import __version__
from tracegrade.collector.chunk_store import TraceLoader, batch_length
from tracegrade.collector.model import Trace, stand_in
from tracegrade.collector.tables import traces
from tracegrade.monitors.exports.outbox import Owed
from tracegrade.store.bulk import grouped, one_of

_EVENT = "gen_ai.evaluation.result"
_RESOURCE = ("service.name", "service.version", "deployment.environment.name")
_VALUE_FIELDS = {str: "string_value", int: "int_value", float: "double_value"}


class Judged(NamedTuple):
    trace_id: bytes
    top_span_id: bytes
    session_id: str | None
    resource: tuple[str, str | None, str | None]


def judged_traces(connection: Connection, loader: TraceLoader, keys: Collection[int]) -> dict[int, Judged]:
    """One that has been deleted is left out."""
    left = connection.execute(select(traces.c.key, traces.c.size).where(one_of(traces.c.key, keys))).all()
    found = {}
    while count := batch_length(row.size for row in left):
        for key, trace in loader.load(connection, [row.key for row in left[:count]]):
            try:
                found[key] = _judged(trace)
            except Exception:
                found[key] = _judged(stand_in(trace.trace_id))
        left = left[count:]
    return found


def _judged(trace: Trace) -> Judged:
    resource = (trace.service, trace.version, trace.environment)
    return Judged(bytes.fromhex(trace.trace_id), trace.span.id, trace.session_id, resource)


def export_request(results: Sequence[Owed], judged: Mapping[int, Judged], with_explanations: bool) -> bytes:
    """Each event has its trace's own service, so that a backend files the two together."""
    request = ExportLogsServiceRequest()
    for resource, own in grouped(results, lambda result: judged[result.trace_key].resource).items():
        logs = request.resource_logs.add()
        _add_attributes(logs.resource, dict(zip(_RESOURCE, resource, strict=True)))
        records = logs.scope_logs.add(scope={"name": "tracegrade", "version": __version__}).log_records
        for result in own:
            trace = judged[result.trace_key]
            record = records.add(
                event_name=_EVENT,
                time_unix_nano=result.created_at,
                observed_time_unix_nano=result.created_at,
                severity_number=SEVERITY_NUMBER_WARN if result.status == "error" else SEVERITY_NUMBER_INFO,
                trace_id=trace.trace_id,
                span_id=bytes.fromhex(result.span_id) if result.span_id else trace.top_span_id,
            )
            _add_attributes(record, _attributes(result, trace, with_explanations))
    return request.SerializeToString()


def _attributes(result: Owed, trace: Judged, with_explanations: bool) -> dict[str, Any]:
    identity = (trace.trace_id, result.span_id, result.monitor, result.evaluator, result.created_at)
    is_scored = result.status == "scored"
    return {
        "gen_ai.evaluation.name": result.evaluator,
        "gen_ai.evaluation.score.value": None if result.score is None else float(result.score),
        "gen_ai.evaluation.score.label": ("pass" if result.passed else "fail") if is_scored else None,
        "gen_ai.evaluation.explanation": result.explanation if with_explanations else None,
        "gen_ai.conversation.id": trace.session_id,
        "error.type": result.reason if result.status == "error" else None,
        "log.record.uid": blake2b(repr(identity).encode(), digest_size=16).hexdigest(),
        "tracegrade.monitor": result.monitor,
        "tracegrade.status": result.status,
        "tracegrade.reason": result.reason,
        "tracegrade.level": result.level,
        "tracegrade.target": result.target,
        "tracegrade.evaluator_version": result.evaluator_version,
        "tracegrade.revision": result.revision,
    }


def _add_attributes(message: Any, attributes: Mapping[str, Any]) -> None:
    add = message.attributes.add
    for key, value in attributes.items():
        if value is not None:
            setattr(add(key=key).value, _VALUE_FIELDS[type(value)], value)
