"""Logging for the server and its workers."""

import logging


def configure_logging() -> None:
    # Libraries speak only of trouble: at lower levels they print URLs, which can hold keys.
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("tracegrade").setLevel(logging.INFO)
