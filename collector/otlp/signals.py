"""What the two transports share: the signals, the size limit, the refusals and the success reply."""

from collections.abc import Awaitable, Callable, Mapping
from enum import Enum
from typing import Any

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

MEBIBYTE = 1024 * 1024
RETRY_AFTER_SECONDS = 1
ORIGIN_HEADER = "x-tracegrade-origin"

# Given an export's headers, it raises a `Refused`, or gives the one service, if any, that the sender is held to.
Admit = Callable[[Mapping[str, str]], Awaitable[str | None]]


class Signal(Enum):
    TRACES = "traces"
    LOGS = "logs"
    METRICS = "metrics"


class Refused(Exception):
    """A request was turned away. No part of an export was stored."""

    def drop_frames(self) -> None:
        """They hold the body, in a cycle with the future that carried this. Python may not collect that for long."""
        self.__traceback__ = self.__context__ = None


class Unauthenticated(Refused):
    pass


class Forbidden(Refused):
    pass


class Malformed(Refused):
    pass


class TooLarge(Refused):
    pass


class UnsupportedFormat(Refused):
    pass


class Unavailable(Refused):
    """The only refusal that a sender should retry."""


def export_response(signal: Signal, rejected: int = 0, message: str = "") -> Message:
    if signal is Signal.METRICS:
        return ExportMetricsServiceResponse()
    if signal is Signal.LOGS:
        partial: Any = {"rejected_log_records": rejected, "error_message": message}
        return ExportLogsServiceResponse(partial_success=partial if message else None)
    partial = {"rejected_spans": rejected, "error_message": message}
    return ExportTraceServiceResponse(partial_success=partial if message else None)
