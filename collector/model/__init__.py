"""The trace model: the same objects whatever framework sent the spans. What was not recorded is None."""

from tracegrade.collector.dialects.genai import is_content_record
from tracegrade.collector.dialects.messages import Message, ToolDefinition, ToolRequest
from tracegrade.collector.dialects.registry import application_name
from tracegrade.collector.dialects.span import Kind, Span, plain_attributes
from tracegrade.collector.json_text import as_text
from tracegrade.collector.model.agent_run import AgentRun
from tracegrade.collector.model.conversation import Conversation
from tracegrade.collector.model.llm_call import LlmCall
from tracegrade.collector.model.parallel import in_steps
from tracegrade.collector.model.retrieval import Document, Retrieval
from tracegrade.collector.model.span_facts import duration_ms, error_message, error_type, has_failed
from tracegrade.collector.model.stand_in import stand_in
from tracegrade.collector.model.tool_call import ToolCall
from tracegrade.collector.model.trace import Trace
from tracegrade.collector.model.tree import replay_parent
from tracegrade.collector.model.turn import Turn
from tracegrade.store.times import to_rfc3339 as timestamp

__all__ = [
    "AgentRun",
    "Conversation",
    "Document",
    "Kind",
    "LlmCall",
    "Message",
    "Retrieval",
    "Span",
    "ToolCall",
    "ToolDefinition",
    "ToolRequest",
    "Trace",
    "Turn",
    "application_name",
    "as_text",
    "duration_ms",
    "error_message",
    "error_type",
    "has_failed",
    "in_steps",
    "is_content_record",
    "plain_attributes",
    "replay_parent",
    "stand_in",
    "timestamp",
]
