"""Keys and TLS on the real server, with the real exporters and the real command."""

import json
import os
import re
import ssl
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import grpc
import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
)
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult
from typer.testing import CliRunner

from tests.support.server import TRACEGRADE, Server
from tests.support.spans import a_run
from tracegrade.api.access.tls import load_tls
from tracegrade.api.cli.main import app
from tracegrade.store.errors import Invalid

SERVICES = ("trace.v1.TraceService", "logs.v1.LogsService", "metrics.v1.MetricsService")


def write_key(path, key, encryption=None):
    path.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, encryption or NoEncryption()))
    return path


def write_certificate(folder, edwards_key=None):
    digest = None if edwards_key else hashes.SHA256()
    key, name = edwards_key or ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, digest)
    )
    (folder / "cert.pem").write_bytes(certificate.public_bytes(Encoding.PEM))
    return folder / "cert.pem", write_key(folder / "key.pem", key)


def tracegrade(*arguments, **variables):
    environment = {f"TRACEGRADE_{name}": str(value) for name, value in variables.items()}
    return CliRunner().invoke(app, list(map(str, arguments)), env=environment, catch_exceptions=False)


def tracegrade_process(*arguments, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("TRACEGRADE_", "OTEL_"))}
    environment = inherited | {f"TRACEGRADE_{name}": str(value) for name, value in variables.items()}
    return subprocess.run(
        [TRACEGRADE, *map(str, arguments)], capture_output=True, text=True, timeout=90, env=environment
    )


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("closed")
    cert, key = write_certificate(folder)
    variables = {"TRACEGRADE_REQUIRE_KEYS": "true", "TRACEGRADE_TLS_CERT": str(cert), "TRACEGRADE_TLS_KEY": str(key)}
    with Server(folder, **variables) as server:
        server.cert = cert
        (admin,) = re.findall(r"tgk_\w+", "".join(server.process.stdout.readline() for _ in range(3)))
        server.api = httpx.Client(
            base_url=server.api.base_url,
            verify=ssl.create_default_context(cafile=cert),
            headers={"authorization": f"Bearer {admin}"},
        )
        server.keys = {
            role: server.create("/keys", name=role, role=role)["key"] for role in ("ingest", "read", "write")
        }
        server.keys["admin"] = admin
        server.credentials = grpc.ssl_channel_credentials(cert.read_bytes())
        yield server


def test_the_real_exporters_send_over_tls_with_a_key(server, monkeypatch):
    for stronger_than_the_exporters_own in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(stronger_than_the_exporters_own, raising=False)
    assert server.url.startswith("https://")
    tracer = TracerProvider(resource=Resource({"service.name": "tutor"})).get_tracer("test")
    for key, result in ((server.keys["ingest"], SpanExportResult.SUCCESS), ("tgk_wrong", SpanExportResult.FAILURE)):
        for exporter in (
            HttpExporter(f"{server.url}/v1/traces", str(server.cert), headers={"authorization": f"Bearer {key}"}),
            GrpcExporter(server.grpc, credentials=server.credentials, headers={"x-amp-api-key": key}),
        ):
            (span := tracer.start_span("work")).end()
            assert exporter.export([span]) is result
            exporter.shutdown()
            stored = server.api.get(f"/traces/{span.context.trace_id:032x}").is_success
            assert stored == (result is SpanExportResult.SUCCESS)
    assert "not one of this server's" in server.log
    assert "tgk_" not in server.log


def test_each_grpc_service_takes_only_ingest_and_admin_keys(server):
    codes = grpc.StatusCode
    meant = {None: codes.UNAUTHENTICATED, "read": codes.PERMISSION_DENIED, "write": codes.PERMISSION_DENIED}
    with grpc.secure_channel(server.grpc, server.credentials) as channel:
        for service in SERVICES:
            call = channel.unary_unary(f"/opentelemetry.proto.collector.{service}/Export")
            for role in (None, *server.keys):
                metadata = [("authorization", f"Bearer {server.keys[role]}")] if role else []
                assert call.future(b"", metadata=metadata).code() == meant.get(role, codes.OK), (service, role)

        path = f"/opentelemetry.proto.collector.{SERVICES[0]}/Export"
        tied = [("x-amp-api-key", server.create("/keys", name="shop", role="ingest", service="shop")["key"])]
        assert channel.unary_unary(path).future(a_run().export(), metadata=tied).code() == codes.PERMISSION_DENIED

        answered = threading.Event()
        with_no_body_yet = channel.stream_unary(path).future(iter(answered.wait, True), timeout=30)
        code = with_no_body_yet.code()
        answered.set()
        assert code == codes.UNAUTHENTICATED


def test_the_command_manages_keys_and_trusts_a_private_ca(server):
    untrusting = {"SERVER": server.url, "API_KEY": server.keys["admin"]}
    assert "set TRACEGRADE_CA_CERT" in tracegrade("key", "list", **untrusting).stderr
    admin = untrusting | {"CA_CERT": server.cert}
    key = tracegrade("key", "create", "ci", "--role", "write", **admin).stdout.strip()
    assert "has the role write. This needs admin" in tracegrade("key", "list", **admin | {"API_KEY": key}).stderr
    assert tracegrade("key", "revoke", "ci", **admin).stdout == "Revoked ci.\n"

    recovered = tracegrade("key", "recover", "--data-dir", server.folder / "data").stdout.strip()
    lines = tracegrade("key", "list", **admin | {"API_KEY": recovered}).stdout.splitlines()
    assert re.fullmatch(rf"ci\twrite\t\t{key[:10]}(\t\S+Z){{3}}", lines[2])
    assert "There is no database" in tracegrade("key", "recover", "--data-dir", server.folder / "typo").stderr


@pytest.mark.parametrize("is_own_server", [True, False])
def test_a_suites_agent_is_never_handed_the_callers_key(server, tmp_path, is_own_server):
    agent = [sys.executable, "-c", "import os; open('seen', 'w').write(str(os.environ)); print('Hello')"]
    suite = {"agent": {"command": agent}, "queries": ["Hi"], "trace_timeout_seconds": 0.1}
    (tmp_path / "suite.yaml").write_text(json.dumps(suite))
    where = ("--port", 0, "--grpc-port", 0) if is_own_server else ("--server", server.url)
    variables = {"API_KEY": server.keys["write"], "ADMIN_KEY": server.keys["admin"], "CA_CERT": server.cert}
    variables |= {"SECRET_KEY": "a-secret-hunter2-key", "DATABASE_URL": f"sqlite:///{tmp_path}/hunter2.db"}
    done = tracegrade_process(
        "test", tmp_path / "suite.yaml", *where, **variables, REQUIRE_KEYS=1, TLS_CERT=server.cert
    )
    assert "no_trace" in done.stdout, done.stderr
    assert "OTEL_EXPORTER_OTLP_ENDPOINT" in (seen := (tmp_path / "seen").read_text())
    assert "tgk_" not in seen
    assert "hunter2" not in seen


def test_a_bad_certificate_or_key_is_explained(tmp_path):
    cert, key = write_certificate(tmp_path)
    other = ec.generate_private_key(ec.SECP256R1())
    for files, words in {
        (cert, None): "tls_key: TLS needs both",
        (tmp_path / "missing", key): "tls_cert: Cannot read",
        (key, key): "tls_cert: .* holds no certificate",
        (cert, cert): "tls_key: .* holds no private key",
        (cert, write_key(tmp_path / "other", other)): "tls_key: .* is not the key of",
        (cert, write_key(tmp_path / "rsa", rsa.generate_private_key(65537, 2048))): "tls_key: .* is not the key of",
        (cert, write_key(tmp_path / "locked", other, BestAvailableEncryption(b"word"))): "tls_key: .* is encrypted",
    }.items():
        with pytest.raises(Invalid, match=words):
            load_tls(*files)
    refused = tracegrade_process("serve", "--port", 0, "--data-dir", tmp_path, "--tls-cert", cert, "--tls-key", cert)
    assert (refused.returncode, refused.stderr) == (
        2,
        f"tracegrade: --tls-key: {cert} holds no private key in PEM form.\n",
    )
    with pytest.raises(Invalid, match="Use RSA or ECDSA"):
        load_tls(*write_certificate(tmp_path, ed25519.Ed25519PrivateKey.generate()))
