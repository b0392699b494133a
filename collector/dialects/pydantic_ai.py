"""How Pydantic AI shows that a tool call waits for a person's approval."""

from tracegrade.collector.dialects.span import Span


def awaits_approval(span: Span) -> bool:
    """The tool's span names the reason, and the run ends with the list of requests in place of an answer."""
    if result := span.text("final_result"):
        return result.startswith('{"calls":[') and '],"approvals":[{' in result
    return span.text("pydantic_ai.tool.deferral.name") == "ApprovalRequired"
