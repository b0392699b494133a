"""What a judge may need a trace to have before there is anything to ask about."""

from typing import Literal

from tracegrade.evaluators.judge.memo import once_per_trace
from tracegrade.evaluators.outcomes import Skip
from tracegrade.evaluators.rules.tools import CALLS_NOT_CAPTURED
from tracegrade.evaluators.targets import Target
from tracegrade.evaluators.views.spans import Lacking, not_captured
from tracegrade.evaluators.views.turns import TraceView

Need = Literal["evidence", "retrievals", "errors"]

_OUTCOME_UNKNOWN = Skip("tool_outcome_unknown", "The tools have no spans, so whether they failed is not known.")


def unmet(need: Need, target: Target) -> Skip | None:
    """Why there is nothing to judge. Raises `Lacking` if there may be something that went unrecorded."""
    check = {"evidence": _evidence, "retrievals": _retrievals, "errors": _errors}[need]
    return once_per_trace(target, need, lambda: check(target)) if target.turn is target.trace else check(target)


def _evidence(target: Target) -> Skip | None:
    turn = target.turn
    found = [call.error_message or call.result for call in turn.tool_calls if not call.internal]
    found += (retrieval.documents for retrieval in turn.retrievals)
    if turn.unknown_tool_calls or (found and all(each is None for each in found)):
        raise not_captured("what the tools returned")
    if found or _has_earlier_results(target):
        return None
    return Skip("no_evidence", "No tool result or retrieved document, in this turn or before it, is there to check.")


def _has_earlier_results(target: Target) -> bool:
    view = TraceView(target.trace, target.earlier)
    return once_per_trace(target, "earlier results", lambda: any(message.role == "tool" for message in view.history))


def _retrievals(target: Target) -> Skip | None:
    if not (retrievals := target.turn.retrievals):
        return Skip("no_retrievals", "No documents were searched for.")
    found = [retrieval.documents for retrieval in retrievals]
    if not any(documents == [] or any(document.content for document in documents or ()) for documents in found):
        raise not_captured("the retrieved documents")
    return None


def _errors(target: Target) -> Skip | None:
    turn = target.turn
    if any(call.error for call in turn.tool_calls) or any(call.error for call in turn.llm_calls):
        return None
    if turn.unknown_tool_calls:
        raise Lacking(CALLS_NOT_CAPTURED)
    if any(call.error is None and not call.internal for call in turn.tool_calls):
        raise Lacking(_OUTCOME_UNKNOWN)
    return Skip("no_errors", "No tool call or model call failed.")
