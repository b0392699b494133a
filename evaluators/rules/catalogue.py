"""The built-in rules."""

from tracegrade.evaluators.evaluator import Rule
from tracegrade.evaluators.rules.budgets import CostBudget, IterationEfficiency, LatencyPerformance, TokenEfficiency
from tracegrade.evaluators.rules.content import ContentCoverage, ContentSafety, LengthCompliance
from tracegrade.evaluators.rules.progress import RunSuccess, ToolLoop
from tracegrade.evaluators.rules.structured import OutputJsonSchema, ToolArgumentsValid
from tracegrade.evaluators.rules.tools import ForbiddenTools, SequenceAdherence, StepSuccessRate, ToolCoverage

RULES: dict[str, type[Rule]] = {
    rule.id: rule
    for rule in (
        *(StepSuccessRate, ToolCoverage, SequenceAdherence, ForbiddenTools, ToolLoop, ToolArgumentsValid),
        *(LengthCompliance, ContentCoverage, ContentSafety, OutputJsonSchema),
        *(RunSuccess, LatencyPerformance, TokenEfficiency, IterationEfficiency, CostBudget),
    )
}
