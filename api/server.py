"""Start everything, and stop it in order."""

import logging
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack

import uvicorn
import uvloop
from starlette.types import ASGIApp

from tracegrade import __version__
from tracegrade.api.access.start import first_key_notice, gate_for
from tracegrade.api.access.tls import Tls, add_grpc_port, load_tls
from tracegrade.api.app import build_app, build_probes
from tracegrade.api.context import Context
from tracegrade.api.logs import configure_logging
from tracegrade.api.memory import tune_for_batches
from tracegrade.api.schema import metadata
from tracegrade.api.settings import Settings
from tracegrade.api.supervisor import Supervisor
from tracegrade.collector.ingest import Ingest
from tracegrade.collector.otlp.grpc import grpc_receiver
from tracegrade.collector.otlp.signals import MEBIBYTE
from tracegrade.collector.refusals import RefusalLog
from tracegrade.store.database import Database
from tracegrade.store.errors import Invalid
from tracegrade.store.migrate import migrate, refuse_newer
from tracegrade.store.vault import Vault

_DRAIN_SECONDS = 5

log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    configure_logging(settings.log_format, "server")
    sys.setswitchinterval(0.001)  # a REST call should not wait long behind the ingest thread
    if settings.role != "all" and not (settings.database_url or "").startswith("postgres"):
        raise Invalid("role", "Separate collectors and workers need PostgreSQL. Give --database-url.")
    uvloop.run(_serve_as_worker(settings) if settings.role == "worker" else _serve(settings))


async def _serve(settings: Settings) -> None:
    tls = load_tls(settings.tls_cert, settings.tls_key)
    async with AsyncExitStack() as started:
        http_socket = started.enter_context(_listen(settings.host, settings.port, "port"))
        with _listen(settings.host, settings.grpc_port, "grpc_port") as probe:  # gRPC's own error names no cause
            grpc_address = _address(probe)
        database, vault, is_working = _start_storage_and_workers(settings, started)
        ingest = Ingest(
            database,
            settings.max_request_mib * MEBIBYTE,
            mask=settings.masker(),
            max_unread_traces=settings.max_unread_traces,
        )
        started.callback(ingest.close)
        refusals = RefusalLog()
        gate = gate_for(settings, database, http_socket.getsockname()[0])

        grpc_server = grpc_receiver(ingest, refusals, gate.admit_export)
        add_grpc_port(grpc_server, grpc_address, tls)
        await grpc_server.start()
        started.push_async_callback(grpc_server.stop, _DRAIN_SECONDS)

        context = Context(database, settings.loader(), vault, refusals, is_working, lambda: server.should_exit)
        server: uvicorn.Server = _http_server(build_app(context, ingest, gate), tls)
        url = f"{'https' if tls else 'http'}://{_address(http_socket)}"
        print(
            f"Tracegrade {__version__} is ready. The dashboard is at {url}/\n"
            f"  OTLP/HTTP  {url}\n"
            f"  OTLP/gRPC  {grpc_address}\n"
            f"  REST       {url}/api/v1\n"
            f"  Data       {database.location}{first_key_notice(settings, database, gate)}",
            flush=True,
        )
        await _run(server, [http_socket])


async def _serve_as_worker(settings: Settings) -> None:
    """It listens only if it is given a port, and then only for the health checks."""
    async with AsyncExitStack() as started:
        has_port = "port" in settings.model_fields_set
        sockets = [started.enter_context(_listen(settings.host, settings.port, "port"))] if has_port else []
        database, vault, is_working = _start_storage_and_workers(settings, started)
        context = Context(database, settings.loader(), vault, RefusalLog(), is_working, lambda: server.should_exit)
        server: uvicorn.Server = _http_server(build_probes(context), None)
        health = "".join(f"  Health     http://{_address(each)}/readyz\n" for each in sockets)
        print(f"Tracegrade {__version__} is ready, as a worker.\n{health}  Data       {database.location}", flush=True)
        await _run(server, sockets)


async def _run(server: uvicorn.Server, sockets: list[socket.socket]) -> None:
    tune_for_batches()
    await server.serve(sockets)


def _start_storage_and_workers(
    settings: Settings, started: AsyncExitStack
) -> tuple[Database, Vault, Callable[[], bool]]:
    database = settings.database()
    started.callback(database.close)
    refuse_newer(database)
    settings.make_data_private()
    started.enter_context(database.sole_server())
    vault = settings.vault()
    migrate(database, metadata, vault)
    if settings.role != "all" and not settings.secret_key:
        log.warning("TRACEGRADE_SECRET_KEY is not set, so every replica must have the same secret.key in --data-dir.")
    if settings.role == "collector":
        return database, vault, lambda: True
    supervisor = Supervisor(settings, database)
    started.callback(supervisor.close)
    return database, vault, supervisor.is_working


def _http_server(app: ASGIApp, tls: Tls | None) -> uvicorn.Server:
    server = uvicorn.Server(
        uvicorn.Config(
            app,
            http="httptools",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            ssl_context_factory=tls.for_uvicorn if tls else None,
            timeout_keep_alive=75,  # exporters send every 5 s, which is also uvicorn's default
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
    )
    # uvicorn raises the signal again once it has drained. By then it only has to let the rest stop in order.
    for stopping in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stopping, server.handle_exit)
    return server


def _listen(host: str, port: int, setting: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise Invalid(setting, f"Cannot listen on {host}:{port}: {cause}.") from None


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
