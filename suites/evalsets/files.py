"""Read and write an evalset in any of its formats."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from pydantic_core import to_json

from tracegrade.store.errors import Invalid
from tracegrade.store.yaml_files import YamlError, read_yaml, to_yaml
from tracegrade.suites.evalsets.ballerina import to_ballerina
from tracegrade.suites.evalsets.json_documents import evalset_from_json
from tracegrade.suites.evalsets.model import MAX_MEBIBYTES, Evalset
from tracegrade.suites.evalsets.spreadsheet import threads_from_csv, to_csv
from tracegrade.suites.evalsets.typed import LineError, evalset_from, interpret_scalar, short_form
from tracegrade.suites.evalsets.vocabulary import as_name

Format = Literal["ballerina", "json", "yaml", "csv"]

_ENDINGS: dict[str, Format] = {
    ".evalset.json": "ballerina",
    ".json": "json",
    ".yaml": "yaml",
    ".yml": "yaml",
    ".csv": "csv",
    ".tsv": "csv",
}
_MAX_BYTES = MAX_MEBIBYTES * 1024 * 1024
_MAX_YAML_BYTES = 4 * 1024 * 1024


class EvalsetFileError(YamlError):
    """The message starts with the file and, where there is one, the line."""


def format_of(path: Path) -> Format:
    for ending, format in _ENDINGS.items():
        if path.name.lower().endswith(ending):
            return format
    raise EvalsetFileError(f"{path}: The name of an evalset's file ends in one of {', '.join(_ENDINGS)}.")


def format_named(file_name: str) -> Format:
    try:
        return format_of(Path(file_name))
    except EvalsetFileError as error:
        raise Invalid("file_name", str(error).rpartition(": ")[2]) from None


def read_evalset(path: Path) -> Evalset:
    """An evalset that has no name of its own takes the file's. The two kinds of JSON are told apart by content."""
    format, name = format_of(path), as_name(path.stem.removesuffix(".evalset"))
    if format == "yaml":
        return _read_yaml(path, name)
    try:
        text = _text_of(path)
        return Evalset(name=name, threads=threads_from_csv(text)) if format == "csv" else evalset_from_json(text, name)
    except LineError as error:
        raise EvalsetFileError(f"{path}:{error.line}: {error}") from None


def read_upload(content: bytes, format: Format) -> Evalset:
    with TemporaryDirectory() as folder:
        path = Path(folder, "evalset.json" if format == "ballerina" else f"evalset.{format}")
        path.write_bytes(content)
        try:
            return read_evalset(path)
        except EvalsetFileError as error:
            rest = str(error).removeprefix(f"{path}:")
            raise Invalid("body", f"Line {rest}" if rest[0].isdigit() else rest.strip()) from None


def evalset_bytes(evalset: Evalset, format: Format) -> bytes:
    """Raises Invalid rather than write a file that could not be read again."""
    if format == "csv":
        content = to_csv(evalset).encode("utf-8-sig")  # without the mark, Excel takes it for a legacy code page
    elif format == "yaml":
        content = to_yaml(short_form(evalset)).encode()
    else:
        document = to_ballerina(evalset) if format == "ballerina" else evalset.model_dump(exclude_defaults=True)
        content = to_json(document, indent=2) + b"\n"
        if len(content) > _MAX_BYTES:
            content = to_json(document)
    if len(content) > (limit := _MAX_YAML_BYTES if format == "yaml" else _MAX_BYTES):
        raise Invalid("format", f"As {format}, this evalset is over the limit of {limit >> 20} MiB. Use json.")
    return content


def _read_yaml(path: Path, name: str) -> Evalset:
    try:
        file = read_yaml(path, interpret_scalar)
    except YamlError as error:
        raise EvalsetFileError(str(error)) from None
    try:
        return evalset_from(file.data, name)
    except Invalid as invalid:
        raise EvalsetFileError(f"{file.place_of(invalid.field)}: {invalid}") from None


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise EvalsetFileError(f"{path}: {error.strerror}.") from None
    if len(content) > _MAX_BYTES:
        raise EvalsetFileError(f"{path}: The file is larger than {MAX_MEBIBYTES} MiB.")
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise LineError(content.count(b"\n", 0, error.start) + 1, "Save the file as UTF-8 text.") from None
