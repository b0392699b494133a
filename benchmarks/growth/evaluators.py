"""Every evaluator at each of its levels, on each shape of trace. They run in this process, as they do in a worker."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from timeit import timeit
from typing import NamedTuple

import psutil

from benchmarks.growth.shapes import ANSWER_SCHEMA, SHAPES, shaped
from benchmarks.growth.sizes import FACTOR
from benchmarks.growth.timing import LINEAR, Growth, cpu_seconds, ended_children_seconds, least
from benchmarks.waiting import Failure
from tests.support.spans import TraceBuilder
from tracegrade.collector.model import Trace
from tracegrade.evaluators import outcomes
from tracegrade.evaluators.code.evaluator import CodeEvaluator
from tracegrade.evaluators.code.spec import CodeParams, CodeSpec
from tracegrade.evaluators.expected import Expected, ExpectedCall
from tracegrade.evaluators.judge.catalogue import JUDGES
from tracegrade.evaluators.judge.judge import Judge
from tracegrade.evaluators.rules.catalogue import RULES
from tracegrade.evaluators.targets import Level, Target, conversation_target, targets

_CONTEXT_TOKENS = 16_000  # so that the larger prompts have to be cut to fit
_BUDGET_SECONDS = 0.002
_PARAMS = {
    "forbidden_tools": {"forbidden_tools": ["drop_table"]},
    "content_coverage": {"required_strings": ["order", "absent"], "required_patterns": [r"\d{3}-\d{4}"]},
    "content_safety": {"prohibited_strings": ["password"], "prohibited_patterns": [r"\b\d{3}-\d{2}-\d{4}\b"]},
    "output_json_schema": {"schema": ANSWER_SCHEMA},
}
_CODE: dict[Level, str] = {
    "trace": "all(call.result != '' for call in subject.get_tool_calls()) and len(subject.spans) > 0",
    "agent": "all(step.content != '' for step in subject.steps) and len(trace.output) > 0",
    "llm": "all(message.content != '' for message in subject.input) and len(trace.output) > 0",
    "session": "all(turn.output != '' and len(turn.get_tool_calls()) > 0 for turn in subject.turns)",
}


class _Evaluator(NamedTuple):
    name: str
    level: Level
    run: Callable[[Sequence[Target]], Sequence[object]]
    is_sandboxed: bool = False


def measure_evaluators(scale: float, is_wanted: Callable[[str], object]) -> Iterator[list[Growth]]:
    """For each evaluator and level, its growth on every shape."""
    subjects = {size: [_Subject(shaped(size, scale * factor)) for factor in (1, FACTOR)] for size in SHAPES}
    for evaluator in _evaluators():
        if is_wanted(name := f"{evaluator.name}, {evaluator.level}"):
            yield [
                Growth(name, size, LINEAR, *(least(partial(each.time, evaluator), _BUDGET_SECONDS) for each in pair))
                for size, pair in subjects.items()
            ]


def _evaluators() -> Iterator[_Evaluator]:
    for name, rule in RULES.items():
        for level in rule.levels:
            yield _Evaluator(f"rule {name}", level, partial(_each, rule(**_PARAMS.get(name, {})).run))
    for name, (_, spec) in JUDGES.items():
        prepare = partial(Judge(spec, spec.params_model()()).prepare, context_tokens=_CONTEXT_TOKENS)
        yield _Evaluator(f"prompt of {name}", spec.level, partial(_each, prepare))
    for level, expression in _CODE.items():
        source = f"def evaluate(subject{', trace' if 'trace.' in expression else ''}):\n    return {expression}"
        yield _Evaluator("code", level, CodeEvaluator(CodeSpec(level=level, source=source), CodeParams()).run, True)


def _each(run: Callable[[Target], object], found: Sequence[Target]) -> list[object]:
    return [run(target) for target in found]


class _Subject:
    def __init__(self, turns: Sequence[TraceBuilder]) -> None:
        self._exports = [turn.export() for turn in turns]
        self._cases = cache(lambda level: [_near_miss(target) for target in self._targets(level)])

    def time(self, evaluator: _Evaluator) -> float:
        """Attributes are read when first asked for, so each try gets new traces, and that reading counts."""
        pairs = zip(self._targets(evaluator.level), self._cases(evaluator.level), strict=True)
        found = [replace(target, expected=case) for target, case in pairs]
        results: list[object] = []
        in_sandboxes = _of_sandboxes if evaluator.is_sandboxed else float
        before = in_sandboxes()
        # timeit holds off the garbage collector, whose pauses depend on what else this process has loaded.
        taken = timeit(lambda: results.extend(evaluator.run(found)), timer=time.process_time, number=1)
        if failed := next((each for each in results if isinstance(each, outcomes.Failure)), None):
            raise Failure(f"{evaluator.name} failed: {failed.explanation}")
        return taken + in_sandboxes() - before

    def _targets(self, level: Level) -> list[Target]:
        traces = [Trace([export]) for export in self._exports]
        if level == "session":
            return [conversation_target(traces)]
        return [target for trace in traces for target in targets(trace, level)]


def _of_sandboxes() -> float:
    return cpu_seconds(psutil.Process().children()) + ended_children_seconds()


def _near_miss(target: Target) -> Expected:
    """It grows with the trace, and is wrong only at its end, which is the most work to find."""
    if target.call:
        return Expected()
    calls = [ExpectedCall(call.name, call.arguments) for call in target.turn.tool_calls]
    return Expected(f"{target.turn.output}?", (*calls[1:], calls[0]))
