"""The built-in judges."""

from tracegrade.evaluators.judge.spec import JudgeSpec

JUDGES: dict[str, tuple[int, JudgeSpec]] = {}  # each with its version
