"""Evalsets as CSV: a row for each turn."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from typing import Any

from tracegrade.store.errors import Invalid
from tracegrade.store.formulas import is_formula
from tracegrade.suites.evalsets.model import MAX_THREADS, TOO_MANY_THREADS, Evalset, Thread
from tracegrade.suites.evalsets.typed import LineError, short_form, thread_from, turn_from
from tracegrade.suites.evalsets.vocabulary import COMMANDS, FIELD_OF, NO_COMMANDS, field_named, tags_in

_OF_TURN = ("message", "answer", "tool_calls", "prohibited", "max_latency_ms", "max_tokens", "max_iterations")
_OF_THREAD = ("tags", "description", "reviewed", "evaluators", "source_traces")
_COLUMNS = ("thread", "id", "turn", *_OF_TURN, *_OF_THREAD)
_THREAD_WORDS = ("thread_id", "conversation", "conversation_id", "session", "session_id")
_KNOWN_WORDS = (*_COLUMNS, *_THREAD_WORDS, *FIELD_OF)
_TELLING_WORDS = {"expected", "answer", "tool", "tools", "calls", "thread"}
_JSON_LISTS = ("prohibited", "tags", "evaluators", "source_traces")
_ROWS_ABOVE_HEADER = 10

_Row = tuple[int, dict[str, Any]]


def threads_from_csv(text: str) -> list[Thread]:
    groups: dict[str | int, list[_Row]] = {}
    for line, cells in _cases(text):
        groups.setdefault(cells.get("thread", line), []).append((line, cells))
        if len(groups) > MAX_THREADS:
            raise LineError(line, TOO_MANY_THREADS)
    made_ids: Counter[str] = Counter()
    threads: dict[str, Thread] = {}
    for rows in groups.values():
        thread = _thread(rows, made_ids)
        if threads.setdefault(thread.id, thread) is not thread:
            mend = "For the turns of one conversation, name the column `thread`."
            raise LineError(rows[0][0], f"An earlier row has the id '{thread.id}'. {mend}")
    return list(threads.values())


def to_csv(evalset: Evalset) -> str:
    rows = []
    for thread in short_form(evalset)["threads"]:
        turns = thread.get("turns", [{field: thread[field] for field in _OF_TURN if field in thread}])
        if not turns or any("evaluators" in turn or not turn["message"].strip() for turn in turns):
            lacks = "a turn's own evaluators, an empty message or a thread with no turns"
            raise Invalid("format", f"CSV cannot hold thread '{thread['id']}': it has no place for {lacks}. Use YAML.")
        about = {field: thread[field] for field in _OF_THREAD if field in thread}
        rows += [{"thread": thread["id"]} | turn | ({} if index else about) for index, turn in enumerate(turns)]
    used = {"thread", "message", "answer", "tool_calls"}.union(*rows)
    text = io.StringIO()
    writer = csv.DictWriter(text, [column for column in _COLUMNS if column in used], quoting=csv.QUOTE_ALL)
    writer.writeheader()
    writer.writerows({column: _written(value) for column, value in row.items()} for row in rows)
    return text.getvalue()


def _written(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) >= csv.field_size_limit():
        raise Invalid("format", f"A CSV cell holds under {csv.field_size_limit():,} characters. Use YAML or JSON.")
    return f"'{text.strip()}" if is_formula(text.strip().lstrip("'")) else text.strip()


def _cases(text: str) -> Iterator[_Row]:
    """The cells of each row that are not empty, by field."""
    delimiter, header_line = _find_header(text)
    rows = (row for row in _rows(text, delimiter, strict=True) if row[0] >= header_line)
    _, header = next(rows)
    columns = _columns(header, header_line)
    for line, row in rows:
        if any(cell and not any(header[index : index + 1]) for index, cell in enumerate(row) if index):
            raise LineError(line, f"A cell is under no heading. Put text that holds {delimiter!r} in double quotes.")
        cells = {column: _read(cell) for column, cell in zip(columns, row, strict=False) if column and cell}
        if cells and row != header:
            yield line, cells


def _read(cell: str) -> str:
    return cell.removeprefix("'") if is_formula(cell.lstrip("'")) else cell


def _rows(text: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for row in reader:
            yield line, [cell.strip() for cell in row]
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise LineError(line, f'This is not CSV: {error}. Close each quote, and write one inside as "".') from None


def _find_header(text: str) -> tuple[str, int]:
    """The delimiter and the line that give a message column, and the most others that we know."""
    found = []
    for delimiter in ",;\t|":
        for line, row in islice(_rows(text, delimiter, strict=False), _ROWS_ABOVE_HEADER + 1):
            if "message" in (columns := set(map(_column, row))):
                found.append((-len(columns.intersection(_COLUMNS)), line, -len(row), delimiter))
    if not found:
        raise LineError(1, "No column is headed `message`, `question` or `input`. Start with a row of headings.")
    _, line, _, delimiter = min(found)
    return delimiter, line


def _column(heading: str) -> str:
    field = field_named(heading[:100])
    return "thread" if field in _THREAD_WORDS else field


def _columns(header: list[str], line: int) -> list[str | None]:
    """None for a column that is someone's own notes."""
    columns: list[str | None] = []
    for heading in header:
        column = "" if heading.startswith(("x-", "#")) else _column(heading)
        if column in COMMANDS:
            raise LineError(line, f"{heading}: {NO_COMMANDS}")
        if column in columns:
            first = header[columns.index(column)]
            raise LineError(line, f"'{first}' and '{heading}' both mean `{column}`. Put x- before the one to ignore.")
        if column not in _COLUMNS:
            close = get_close_matches(column, _KNOWN_WORDS, n=1, cutoff=0.75)
            if close or _TELLING_WORDS.intersection(column.split("_")):
                mend = f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(_COLUMNS)}."
                raise LineError(line, f"There is no column '{heading[:100]}'. {mend} To ignore it, put x- before it.")
        columns.append(column if column in _COLUMNS else None)
    return columns


def _thread(rows: list[_Row], made_ids: Counter[str]) -> Thread:
    line, first = rows[0]
    fields: dict[str, Any] = {"id": first.get("thread", first.get("id")), "turns": []}
    tags: list[Any] = []
    try:
        for line, cells in _in_order(rows):  # noqa: B007  # the handler names the line
            values = {column: _value(column, cell) for column, cell in cells.items()}
            fields["turns"].append(turn_from({key: values[key] for key in _OF_TURN if key in values}, ""))
            tags += values.pop("tags", ())
            for key in _OF_THREAD:
                if key in values and fields.setdefault(key, values[key]) != values[key]:
                    raise Invalid(key, "An earlier row of this thread says otherwise. Give it once for a thread.")
        return thread_from(fields | {"tags": list(dict.fromkeys(map(str, tags)))}, "", made_ids)
    except Invalid as invalid:
        raise LineError(line, str(invalid)) from None


def _in_order(rows: list[_Row]) -> list[_Row]:
    if len(rows) == 1 or not any("turn" in cells for _, cells in rows):
        return rows
    for line, cells in rows:
        if not re.fullmatch(r"[0-9]{1,9}(\.0+)?", cells.get("turn", "")):
            raise LineError(line, "turn: Number each turn of the thread, or none.")
    return sorted(rows, key=lambda row: float(row[1]["turn"]))


def _value(column: str, cell: str) -> Any:
    if column not in _JSON_LISTS or not cell.startswith("["):
        return tags_in(cell) if column == "tags" else cell
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        raise Invalid(column, 'A cell that starts with [ must be a JSON list, such as ["a", "b"].') from None
