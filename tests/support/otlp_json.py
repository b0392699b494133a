"""OTLP/JSON made by protobuf's own JSON mapping, as a check on our decoder."""

import base64
import json

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

JSON = {"content-type": "application/json"}


def as_otlp_json(export, message_type=TracesData):
    def with_hex_ids(fields):
        ids = {
            key: base64.b64decode(fields[key]).hex() for key in ("traceId", "spanId", "parentSpanId") if key in fields
        }
        return fields | ids

    document = MessageToDict(message_type.FromString(export), use_integers_for_enums=True)
    return json.dumps(json.loads(json.dumps(document), object_hook=with_hex_ids)).encode()
