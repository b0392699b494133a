"""Undo a Content-Encoding, without ever holding more than the size limit."""

import io
import zlib

from tracegrade.collector.otlp.signals import MEBIBYTE, Malformed, TooLarge, UnsupportedFormat

_GZIP_BITS = 16 + zlib.MAX_WBITS
_WINDOW_BITS = {"gzip": _GZIP_BITS, "x-gzip": _GZIP_BITS, "deflate": zlib.MAX_WBITS}
_MAX_STREAMS = 10_000
_PIECE_BYTES = 64 * 1024  # what is left of a piece is copied at each stream's end


def too_large(limit: int) -> TooLarge:
    return TooLarge(
        f"The request is over {limit / MEBIBYTE:g} MiB after decompression. "
        "Export smaller batches, or raise TRACEGRADE_MAX_REQUEST_MIB."
    )


def decompress(body: bytes, encoding: str, limit: int) -> bytes:
    if encoding in _WINDOW_BITS:
        try:
            body = _inflate(body, _WINDOW_BITS[encoding], limit)
        except (EOFError, zlib.error) as error:
            raise Malformed(f"The body is not a whole {encoding} stream: {error}") from None
    elif encoding not in ("", "identity"):
        raise UnsupportedFormat(f"Content-Encoding {encoding[:40]!r} is not supported. Use gzip, deflate or none.")
    if len(body) > limit:
        raise too_large(limit)
    return body


def _inflate(body: bytes, window_bits: int, limit: int) -> bytes:
    """Streams may be laid end to end. The `gzip` module would read their headers and padding a byte at a time."""
    source, plain = io.BytesIO(body), io.BytesIO()
    for _ in range(_MAX_STREAMS + 1):
        if source.tell() == len(body):
            return plain.getvalue()
        stream = zlib.decompressobj(window_bits)
        while not stream.eof:
            if not (piece := source.read(_PIECE_BYTES)):
                raise EOFError("it is cut off")
            plain.write(stream.decompress(piece, limit + 1 - plain.tell()))
            if plain.tell() > limit:
                raise too_large(limit)
        source.seek(-len(stream.unused_data), io.SEEK_CUR)
    raise TooLarge(f"The body is made of over {_MAX_STREAMS:,} compressed streams. Compress it as one.")
