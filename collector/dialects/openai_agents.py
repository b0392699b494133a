"""The OpenAI Agents SDK's own habits, which show through every instrumentation of it."""

from tracegrade.collector.dialects.span import Span


def is_runner(span: Span) -> bool:
    """MLflow puts a span around the whole run, and calls it an agent."""
    return span.name.removeprefix("invoke_agent ").startswith("AgentRunner.")


def is_sdk_span(span: Span) -> bool:
    return bool(span.scope.name.endswith(".openai_agents"))


def never_returned(tool: Span, above: list[Span]) -> bool:
    """A call that needs approval gets a span with arguments and no result. Older releases print the request there."""
    if not is_sdk_span(tool) and not any(map(is_runner, above)):
        return False
    result = tool.first(tool.sources.tool_result)
    if result is None:  # unless the sender withheld it
        return "output.value" not in tool.attributes and tool.first(tool.sources.tool_arguments) is not None
    return isinstance(result, str) and result.startswith("FunctionToolResult(") and "=ToolApprovalItem(" in result
