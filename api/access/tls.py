"""One certificate, for both ports."""

import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import grpc
import uvicorn

from tracegrade.store.errors import Invalid

_MISMATCHES = ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED")


@dataclass(frozen=True)
class Tls:
    context: ssl.SSLContext
    credentials: grpc.ServerCredentials

    def for_uvicorn(self, _config: uvicorn.Config, _default: object) -> ssl.SSLContext:
        return self.context


def load_tls(cert: Path | None, key: Path | None) -> Tls | None:
    if cert is None and key is None:
        return None
    if cert is None or key is None:
        raise Invalid("tls_key" if cert else "tls_cert", "TLS needs both --tls-cert and --tls-key.")
    cert, key = cert.expanduser(), key.expanduser()
    chain, private = _read(cert, "tls_cert"), _read(key, "tls_key")
    _check_certificate(cert, chain)
    return Tls(_context(cert, key), grpc.ssl_server_credentials([(private, chain)]))


def add_grpc_port(server: grpc.aio.Server, address: str, tls: Tls | None) -> None:
    if tls:
        server.add_secure_port(address, tls.credentials)
    else:
        server.add_insecure_port(address)


def _read(path: Path, setting: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise Invalid(setting, f"Cannot read {path}: {error.strerror}.") from None


def _check_certificate(path: Path, chain: bytes) -> None:
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric import ec, rsa

    try:
        public_key = x509.load_pem_x509_certificates(chain)[0].public_key()
    except ValueError:
        raise Invalid("tls_cert", f"{path} holds no certificate in PEM form.") from None
    if not isinstance(public_key, rsa.RSAPublicKey | ec.EllipticCurvePublicKey):  # gRPC would fail each handshake
        raise Invalid("tls_cert", f"gRPC cannot use the kind of key in {path}. Use RSA or ECDSA.")


def _context(cert: Path, key: Path) -> ssl.SSLContext:
    def no_passphrase() -> NoReturn:  # OpenSSL would ask for it on the terminal
        raise Invalid("tls_key", f"{key} is encrypted. Give a key with no passphrase.")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key, no_passphrase)
    except ssl.SSLError as error:
        if error.reason in _MISMATCHES:
            raise Invalid("tls_key", f"{key} is not the key of the first certificate in {cert}.") from None
        if error.reason in (None, "PEM_LIB"):
            raise Invalid("tls_key", f"{key} holds no private key in PEM form.") from None
        raise Invalid("tls_cert", f"OpenSSL refuses {cert}: {error.reason}.") from None
    return context
