"""The built-in rules."""

from tracegrade.evaluators.evaluator import Rule
from tracegrade.evaluators.rules.budgets import CostBudget, IterationEfficiency, LatencyPerformance, TokenEfficiency
from tracegrade.evaluators.rules.content import ContentCoverage, ContentSafety, LengthCompliance
from tracegrade.evaluators.rules.matches import ContainsMatch, ExactMatch
from tracegrade.evaluators.rules.progress import RunSuccess, ToolLoop
from tracegrade.evaluators.rules.structured import OutputJsonSchema, ToolArgumentsValid
from tracegrade.evaluators.rules.tools import ForbiddenTools, SequenceAdherence, StepSuccessRate, ToolCoverage
from tracegrade.evaluators.rules.trajectory import ToolTrajectory

RULES: dict[str, type[Rule]] = {
    rule.id: rule
    for rule in (
        *(
            StepSuccessRate,
            ToolCoverage,
            SequenceAdherence,
            ToolTrajectory,
            ForbiddenTools,
            ToolLoop,
            ToolArgumentsValid,
        ),
        *(LengthCompliance, ContentCoverage, ContentSafety, ExactMatch, ContainsMatch, OutputJsonSchema),
        *(RunSuccess, LatencyPerformance, TokenEfficiency, IterationEfficiency, CostBudget),
    )
}
