"""The built-in judges. Each file in `builtin` is what a user would save, with a version."""

from pathlib import Path

import yaml

from tracegrade.evaluators.judge.spec import JudgeSpec


def _load(path: Path) -> tuple[str, tuple[int, JudgeSpec]]:
    fields = yaml.load(path.read_bytes(), yaml.CSafeLoader)
    return fields.pop("name"), (fields.pop("version"), JudgeSpec(**fields))


JUDGES = dict(map(_load, sorted(Path(__file__).with_name("builtin").glob("*.yaml"))))  # each with its version
