"""An evaluator that calls a user's function."""

from collections.abc import Sequence

from tracegrade.evaluators.code.bridge import MAX_OBJECTS, Shared, TooManyObjects
from tracegrade.evaluators.code.returned import outcome_of
from tracegrade.evaluators.code.sandbox import CodeError, OutOfTime, loaded
from tracegrade.evaluators.code.source import Source
from tracegrade.evaluators.code.spec import CodeParams, CodeSpec
from tracegrade.evaluators.evaluator import crashed
from tracegrade.evaluators.outcomes import Failure, Outcome
from tracegrade.evaluators.targets import Target
from tracegrade.evaluators.views.scope import ROOTS, scope_of
from tracegrade.evaluators.views.spans import Lacking

# Without this, an endless loop would hold a worker for hours on a trace with thousands of model calls.
_MAX_TIMEOUTS_IN_A_ROW = 10
_NOT_TRIED = Failure("timeout", f"Not tried: the code ran out of time {_MAX_TIMEOUTS_IN_A_ROW} times in a row.")


class CodeEvaluator:
    def __init__(self, spec: CodeSpec, params: CodeParams) -> None:
        """`spec` must have passed its `check`."""
        self.spec = spec
        self.params = params
        self._source = Source(spec.source)
        self._keywords = spec.keywords(self._source)

    def run(self, targets: Sequence[Target]) -> list[Outcome]:
        """An outcome for each target of one trace. It blocks, and any number of threads may call it."""
        outcomes: list[Outcome] = []
        timeouts = 0
        trace = Shared()
        for target in targets:
            if target.foregone or timeouts == _MAX_TIMEOUTS_IN_A_ROW:
                outcomes.append(target.foregone or _NOT_TRIED)
            else:
                outcomes.append(self._evaluate(target, trace))
                timeouts = timeouts + 1 if outcomes[-1].reason == "timeout" else 0
        return outcomes

    def _evaluate(self, target: Target, trace: Shared) -> Outcome:
        try:
            offered = scope_of(target)
            trace.view = offered["trace"] = trace.view or offered["trace"]
            offered |= self.params.model_dump()
            if target.expected is None:
                offered["expected"] = None
            subject = offered[next(iter(ROOTS[self.spec.level]))]
            with loaded(self._source, self.params.timeout_seconds, trace) as sandbox:
                returned = sandbox.evaluate(subject, {name: offered[name] for name in self._keywords})
            return outcome_of(returned, self.params.threshold)
        except Lacking as lacking:
            return lacking.skip
        except OutOfTime:
            return Failure("timeout", f"The code ran for more than timeout_seconds ({self.params.timeout_seconds:g}).")
        except CodeError as error:
            return Failure("evaluator_failed", f"Line {error.line}: {error}" if error.line else str(error))
        except TooManyObjects:
            return Failure("evaluator_failed", f"The code read more than {MAX_OBJECTS:,} objects of the trace.")
        except Exception as error:
            return crashed(error, target)
