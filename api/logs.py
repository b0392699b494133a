"""Logging for the server and its workers."""

import logging
from typing import Literal

from pythonjsonlogger.json import JsonFormatter

LogFormat = Literal["text", "json"]


def configure_logging(log_format: LogFormat, process: str) -> None:
    handler = logging.StreamHandler()
    if log_format == "json":
        names = {"levelname": "level", "name": "logger", "exc_info": "exception"}
        fields = ["levelname", "name", "message"]
        handler.setFormatter(
            JsonFormatter(fields, rename_fields=names, static_fields={"process": process}, timestamp="time")
        )
    # Libraries speak only of trouble: at lower levels they print URLs, which can hold keys.
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s", handlers=[handler])
    logging.getLogger("tracegrade").setLevel(logging.INFO)
    logging.captureWarnings(True)
