"""Send files to a running server, as an exporter would."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import httpx
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_exponential

from tracegrade.api.cli.connection import connected
from tracegrade.api.cli.failure import CommandError
from tracegrade.collector.otlp.files import Request, read_requests
from tracegrade.collector.otlp.signals import ORIGIN_HEADER, Malformed, Signal

_HEADERS = {"Content-Type": "application/x-protobuf", ORIGIN_HEADER: "import"}


class _Busy(CommandError):
    pass


def import_all(files: Sequence[Path], server: str) -> bool:
    """Returns whether everything was stored. A bad file is reported, and the others are still loaded."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    stored: Counter[Signal] = Counter()
    faults = 0
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn(), TimeRemainingColumn())
    with connected(server) as client, Progress(*columns, console=console) as progress:
        task = progress.add_task("Importing", total=sum(path.stat().st_size for path in files))
        for path in files:
            for fault in _import_file(client, path, stored, lambda size: progress.advance(task, size)):
                faults += 1
                console.print(f"{path}: {fault}")
    logs = f" and {stored[Signal.LOGS]:,} log records" if stored[Signal.LOGS] else ""
    print(f"Imported {stored[Signal.TRACES]:,} spans{logs}.")
    return not faults


def _import_file(
    client: httpx.Client, path: Path, stored: Counter[Signal], advance: Callable[[int], None]
) -> list[str]:
    faults = []
    position = records = 0
    try:
        with path.open("rb") as file:
            for request in read_requests(file):
                rejected, reason = _send(client, request)
                stored[request.signal] += request.records - rejected
                records += request.records
                faults += [reason] if rejected else []
                if not file.closed and file.seekable():
                    advance(file.tell() - position)
                    position = file.tell()
    except (Malformed, OSError) as error:
        return [*faults, str(error)]
    finally:
        advance(path.stat().st_size - position)
    return faults if records else ["It holds no spans or log records."]


@retry(
    retry=retry_if_exception_type(_Busy), wait=wait_exponential(0.5, max=5), stop=stop_after_delay(120), reraise=True
)
def _send(client: httpx.Client, request: Request) -> tuple[int, str]:
    """Returns how many records were rejected, and why."""
    try:
        response = client.post(f"/v1/{request.signal.value}", content=request.body, headers=_HEADERS)
        if response.status_code == 200:
            # The reply to an export of logs has the same fields.
            partial = ExportTraceServiceResponse.FromString(response.content).partial_success
            return partial.rejected_spans, partial.error_message
        message = Status.FromString(response.content).message
    except DecodeError:
        raise CommandError(
            f"{client.base_url} answered {response.status_code}, and not in OTLP. Check --server."
        ) from None
    if response.status_code in (400, 413):
        return request.records, message
    raise (_Busy if response.status_code in (429, 503) else CommandError)(
        f"{client.base_url} answered {response.status_code}: {message}"
    )
