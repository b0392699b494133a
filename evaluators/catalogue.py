"""The built-in evaluators."""

from tracegrade.evaluators.evaluator import Rule
from tracegrade.evaluators.tool_rules import SequenceAdherence, StepSuccessRate, ToolCoverage

RULES: dict[str, type[Rule]] = {rule.id: rule for rule in (StepSuccessRate, ToolCoverage, SequenceAdherence)}
