"""Wire-compatible variants of the OTLP messages, each of which moves one hot loop from Python into protobuf's C."""

from collections.abc import Callable
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import (
    EDITION_2023,
    DescriptorProto,
    FeatureSet,
    FieldDescriptorProto,
    FileDescriptorProto,
)
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

_UNCHECKED = FeatureSet(field_presence=FeatureSet.IMPLICIT, utf8_validation=FeatureSet.NONE)  # otherwise as proto3
_Edit = Callable[[DescriptorProto, str], None]


def _variant(*edits: _Edit, checks_text: bool = True) -> tuple[Any, Any, Any]:
    """TracesData and LogsData (on the wire, the export requests) and Resource, with every message edited."""

    def visit(message: DescriptorProto, scope: str) -> None:
        for nested in message.nested_type:
            visit(nested, f"{scope}.{message.name}")
        for edit in edits:
            edit(message, f"{scope}.{message.name}")

    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, trace_pb2, logs_pb2):
        file = FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for message in file.message_type:
            visit(message, f".{file.package}")
        if not checks_text:
            file.syntax, file.edition = "editions", EDITION_2023
            file.options.features.CopyFrom(_UNCHECKED)
        pool.Add(file)
    traces, logs, resource = (
        message_factory.GetMessageClass(pool.FindMessageTypeByName(root.DESCRIPTOR.full_name))
        for root in (trace_pb2.TracesData, logs_pb2.LogsData, resource_pb2.Resource)
    )
    return traces, logs, resource


def _attributes_as_maps(message: DescriptorProto, full_name: str) -> None:
    """A repeated KeyValue is encoded just as a map entry is, and a map finds one key without a Python loop."""
    for field in message.field:
        if field.name == "attributes":
            entry = message.nested_type.add(name="AttributesEntry")
            entry.options.map_entry = True
            entry.field.add(name="key", number=1, type=FieldDescriptorProto.TYPE_STRING)
            entry.field.add(name="value", number=2, type_name=f".{common_pb2.AnyValue.DESCRIPTOR.full_name}")
            field.type_name = f"{full_name}.AttributesEntry"


def _json_field_names(message: DescriptorProto, _full_name: str) -> None:
    """With OTLP/JSON's own field names, a constructor takes a decoded document whole."""
    for field in message.field:
        first, *rest = field.name.split("_")
        field.name = first + "".join(word.title() for word in rest)


def _as_bytes(*names: str) -> _Edit:
    """These fields can be regrouped or compared without being parsed."""

    def edit(message: DescriptorProto, _full_name: str) -> None:
        for field in message.field:
            if field.name in names:
                field.type = FieldDescriptorProto.TYPE_BYTES
                field.ClearField("type_name")

    return edit


# For what is stored, whose text was found to be UTF-8 when it arrived.
MappedTraces, MappedLogs, MappedResource = _variant(_attributes_as_maps, _as_bytes("resource"), checks_text=False)
JsonTraces, JsonLogs, _ = _variant(_json_field_names)
# Logs nest as traces do, under the same field numbers, so this one shape regroups both.
Envelope, _, _ = _variant(_as_bytes("resource", "scope", "spans"))
