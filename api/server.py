"""Start everything, and stop it in order."""

import gc
import signal
import socket
import sys
from contextlib import AsyncExitStack

import uvicorn
import uvloop

from tracegrade import __version__
from tracegrade.api.access.start import first_key_notice, gate_for
from tracegrade.api.access.tls import add_grpc_port, load_tls
from tracegrade.api.app import build_app
from tracegrade.api.context import Context
from tracegrade.api.logs import configure_logging
from tracegrade.api.schema import metadata
from tracegrade.api.settings import Settings
from tracegrade.api.supervisor import Supervisor
from tracegrade.collector.ingest import Ingest
from tracegrade.collector.otlp.grpc import grpc_receiver
from tracegrade.collector.otlp.signals import MEBIBYTE
from tracegrade.collector.refusals import RefusalLog
from tracegrade.store.errors import Invalid
from tracegrade.store.migrate import migrate

_DRAIN_SECONDS = 5


def serve(settings: Settings) -> None:
    configure_logging()
    sys.setswitchinterval(0.001)  # a REST call should not wait long behind the ingest thread
    uvloop.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    tls = load_tls(settings.tls_cert, settings.tls_key)
    async with AsyncExitStack() as started:
        http_socket = started.enter_context(_listen(settings.host, settings.port, "port"))
        with _listen(settings.host, settings.grpc_port, "grpc_port") as probe:  # gRPC's own error names no cause
            grpc_address = _address(probe)
        database = settings.database()
        started.callback(database.close)
        started.enter_context(database.sole_server())
        vault = settings.vault()
        migrate(database, metadata, vault)
        supervisor = Supervisor(settings, database)
        started.callback(supervisor.close)
        ingest = Ingest(database, settings.max_request_mib * MEBIBYTE)
        started.callback(ingest.close)
        refusals = RefusalLog()
        gate = gate_for(settings, database, http_socket.getsockname()[0])

        grpc_server = grpc_receiver(ingest, refusals, gate.admit_export)
        add_grpc_port(grpc_server, grpc_address, tls)
        await grpc_server.start()
        started.push_async_callback(grpc_server.stop, _DRAIN_SECONDS)

        context = Context(
            database, settings.loader(), vault, refusals, supervisor.is_working, lambda: server.should_exit
        )
        app = build_app(context, ingest, gate)
        server: uvicorn.Server = uvicorn.Server(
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
        url = f"{'https' if tls else 'http'}://{_address(http_socket)}"
        print(
            f"Tracegrade {__version__} is ready.\n"
            f"  OTLP/HTTP  {url}\n"
            f"  OTLP/gRPC  {grpc_address}\n"
            f"  REST       {url}/api/v1\n"
            f"  Data       {database.location}{first_key_notice(settings, database, gate)}",
            flush=True,
        )
        gc.freeze()
        # uvicorn raises the signal again once it has drained. By then it only has to let the rest stop in order.
        for stopping in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stopping, server.handle_exit)
        await server.serve([http_socket])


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
