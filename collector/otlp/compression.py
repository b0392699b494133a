"""Undo a Content-Encoding, without ever holding more than the size limit."""

import gzip
import io
import zlib

from tracegrade.collector.otlp.signals import MEBIBYTE, Malformed, TooLarge, UnsupportedFormat


def too_large(limit: int) -> TooLarge:
    return TooLarge(
        f"The request is over {limit / MEBIBYTE:g} MiB after decompression. "
        "Export smaller batches, or raise TRACEGRADE_MAX_REQUEST_MIB."
    )


def decompress(body: bytes, encoding: str, limit: int) -> bytes:
    try:
        if encoding in ("gzip", "x-gzip"):
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit + 1)
        elif encoding == "deflate":
            body = _inflate(body, limit)
        elif encoding not in ("", "identity"):
            raise UnsupportedFormat(f"Content-Encoding {encoding[:40]!r} is not supported. Use gzip, deflate or none.")
    except (EOFError, OSError, zlib.error) as error:
        raise Malformed(f"The body is not a whole {encoding} stream: {error}") from None
    if len(body) > limit:
        raise too_large(limit)
    return body


def _inflate(body: bytes, limit: int) -> bytes:
    stream = zlib.decompressobj()
    plain = stream.decompress(body, limit + 1)
    if len(plain) <= limit and not stream.eof:
        raise EOFError("it is cut off")
    return plain
