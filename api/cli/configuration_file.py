"""The YAML file that `apply` reads and `export` writes."""

import json
import os
import re
from pathlib import Path
from typing import Any

from tracegrade.api.cli.failure import CommandError
from tracegrade.store.yaml_files import Location, YamlError, YamlFile, read_yaml, to_yaml

SECTIONS = ("providers", "evaluators", "monitors", "webhooks")
# The fields of `Credentials`, which a client cannot import without the trace model. A test keeps the two alike.
SECRET_FIELDS = ("api_key", "headers", "aws_access_key_id", "aws_secret_access_key", "aws_session_token")

_SECRETS = {"providers": SECRET_FIELDS, "webhooks": ("url", "headers", "secret")}
_PROSE_FIELDS = ("prompt", "source", "description")
_TEXT_FIELDS = ("name", "model", "api_version", *_PROSE_FIELDS)
_VARIABLE = re.compile(r"\$(?P<escape>\$?)\{(?P<name>[A-Za-z_][A-Za-z0-9_]*)\}")


def read_configuration(path: Path) -> YamlFile:
    """With the secrets filled in from this process's environment."""
    try:
        file = read_yaml(path, _interpret)
    except YamlError as error:
        raise CommandError(str(error)) from None
    if not isinstance(file.data, dict):
        raise CommandError(f"{path}: Give one or more of the lists {', '.join(SECTIONS)}.")
    # A heading with nothing under it is an empty list, and an x- key is a place to keep anchors.
    file.data = {key: [] if value is None else value for key, value in file.data.items() if not key.startswith("x-")}
    return file


def configuration_text(export: Any) -> str:
    left_out, paused = export["left_out"], export["left_out"]["paused"]
    secrets = {"providers": left_out["secrets"], "webhooks": left_out.get("webhook_secrets", {})}
    parts = []
    for section in filter(export.__contains__, SECTIONS):
        parts.append(f"{section}:\n" if export[section] else f"{section}: []\n")
        for each in export[section]:
            name = each["name"]
            if section == "monitors" and name in paused:
                parts.append("# This monitor is paused. On another server it would start active.\n")
            parts.append(to_yaml([{key: v if key in _PROSE_FIELDS else _escaped(v) for key, v in each.items()}]))
            if names := secrets.get(section, {}).get(name):
                parts.append(_secrets_comment(name, names))
    return "".join(parts)


def _interpret(location: Location, written: str, value: Any) -> Any:
    match location:
        case (str(section), _, field, *_) if field in _SECRETS.get(section, ()):
            _require_value(written, value)
            if "${" in _VARIABLE.sub("", written):
                raise ValueError("Write a variable as ${NAME}, with only letters, digits and '_'.")
            return None if value is None else _VARIABLE.sub(_from_environment, written)
        case (str(first), *_) if first.startswith("x-"):
            return value
        case (_, _, field) if field in _PROSE_FIELDS:
            return None if value is None else written
        case ("monitors", _, "filter", "attributes", _):
            _require_value(written, value)
            if not isinstance(value, str) and (spelling := json.dumps(value)) != written:
                raise ValueError(f'YAML reads this as {spelling}. Write "{written}" for the text, or else {spelling}.')
        case ("monitors", _, "filter", field):
            _require_value(written, value)
            value = value if value is None or field == "error" else written
        case ("webhooks", _, "kinds" | "services" | "environments", _) if value is not None:
            value = written
        case (_, _, field) if field in _TEXT_FIELDS and value is not None:
            value = written
    return _VARIABLE.sub(_literal, value) if isinstance(value, str) else value


def _require_value(written: str, value: Any) -> None:
    """Read as null, it would clear a key or widen a filter."""
    if value is None and not written:
        raise ValueError("This has no value. Give one, in quotes if it starts with #, or remove the line.")


def _from_environment(match: re.Match[str]) -> str:
    if match["escape"]:
        return _literal(match)
    if not (value := os.environ.get(match["name"], "").strip()):
        raise ValueError(f"The environment variable {match['name']} is not set, or is empty.")
    if not value.isascii():
        raise ValueError(f"The environment variable {match['name']} must be ASCII.")
    return value


def _literal(match: re.Match[str]) -> str:
    if not match["escape"]:
        raise ValueError(
            f"Variables are filled in only in a provider's secrets, and a webhook's. "
            f"For the text itself, write ${match[0]}."
        )
    return match[0][1:]


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _escaped(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_escaped(each) for each in value]
    return _VARIABLE.sub(r"$\g<0>", value) if isinstance(value, str) else value


def _secrets_comment(owner: str, secrets: list[str]) -> str:
    wanted: dict[str, Any] = {}
    for secret in secrets:
        field, _, key = secret.partition(".")
        variable = "${" + re.sub(r"\W|^(?=\d)", "_", f"{owner}_{key or field}").upper() + "}"
        wanted[field] = {**wanted.get(field, {}), key: variable} if key else variable
    lines = ["Secrets are not exported. This server keeps its own; on another, give:", *to_yaml(wanted).splitlines()]
    return "".join(f"  # {line}\n" for line in lines)
