"""Results, as the REST API gives them, written as CSV or JSON Lines. The command uses this too."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from tracegrade.store.formulas import is_formula

Format = Literal["csv", "jsonl"]

MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/jsonl"}
CSV_COLUMNS = (
    *("monitor", "trace_id", "start_time", "evaluator", "evaluator_version", "level", "span_id", "target"),
    *("status", "score", "passed", "reason", "explanation", "params"),
    *("input_tokens", "output_tokens", "cost_usd", "cached", "run_id", "revision", "created_at"),
)
_CHUNK_CHARACTERS = 256 * 1024


def formatted(results: Iterable[Mapping[str, Any]], format: Format) -> Iterator[str]:
    """In chunks of whole records."""
    chunk = io.StringIO()
    # All text is quoted, or a spreadsheet that splits at semicolons would find the start of a cell inside it.
    table = csv.writer(chunk, quoting=csv.QUOTE_NONNUMERIC)
    if format == "csv":
        table.writerow(CSV_COLUMNS)
    for result in results:
        if format == "csv":
            table.writerow([_cell(result[column]) for column in CSV_COLUMNS])
        else:
            chunk.write(json.dumps(result) + "\n")
        if chunk.tell() >= _CHUNK_CHARACTERS:
            yield chunk.getvalue()
            chunk.seek(0)
            chunk.truncate()
    yield chunk.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        text = value.replace("\0", "\ufffd")  # a spreadsheet may drop it, and read on
        return f"'{text}" if text.startswith(("\t", "\r")) or is_formula(text) else text
    if isinstance(value, bool):
        return "true" if value else "false"
    return json.dumps(value) if isinstance(value, dict) else value
