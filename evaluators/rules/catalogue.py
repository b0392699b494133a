"""The built-in evaluators."""

from tracegrade.evaluators.evaluator import Rule
from tracegrade.evaluators.rules.tools import SequenceAdherence, StepSuccessRate, ToolCoverage

RULES: dict[str, type[Rule]] = {rule.id: rule for rule in (StepSuccessRate, ToolCoverage, SequenceAdherence)}
