"""A math tutor, traced with the OpenTelemetry SDK in the GenAI conventions. It knows nothing of Tracegrade."""

import json
import uuid
from typing import Any

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from examples.math_tutor import scripted_model
from examples.math_tutor.scripted_model import ScriptedModel, ToolRequest

Message = dict[str, Any]

SERVICE = "math-tutor"


class MathTutor:
    def __init__(self, traces_url: str | None = None, model: ScriptedModel | None = None) -> None:
        """With no URL, the exporter follows OTEL_EXPORTER_OTLP_ENDPOINT, or else posts to localhost:4318."""
        self._model = model or ScriptedModel()
        version = "1.1" if self._model.from_memory else "1.0"
        self._provider = TracerProvider(resource=Resource.create({"service.name": SERVICE, "service.version": version}))
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(traces_url), schedule_delay_millis=500))
        self._tracer = self._provider.get_tracer("math_tutor")

    def ask(self, question: str, session_id: str | None = None, caller: Context | None = None) -> tuple[str, str]:
        """Returns the answer, and the id of its trace."""
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "math_tutor"}
        if session_id:
            attributes["gen_ai.conversation.id"] = session_id
        with self._tracer.start_as_current_span("invoke_agent math_tutor", caller, attributes=attributes) as span:
            messages = [
                _message("system", type="text", content=self._model.system_prompt),
                _message("user", type="text", content=question),
            ]
            results: list[Any] = []
            while isinstance(move := self._think(question, results, messages), ToolRequest):
                call_id = messages[-1]["parts"][0]["id"]
                results.append(self._use_tool(move, call_id))
                messages.append(_message("tool", type="tool_call_response", id=call_id, response=results[-1]))
        return move, f"{span.get_span_context().trace_id:032x}"

    def close(self) -> None:
        self._provider.shutdown()

    def _think(self, question: str, results: list[Any], messages: list[Message]) -> ToolRequest | str:
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": scripted_model.NAME,
            "gen_ai.input.messages": json.dumps(messages),
        }
        with self._tracer.start_as_current_span(f"chat {scripted_model.NAME}", attributes=attributes) as span:
            move = self._model.next_move(question, results)
            if isinstance(move, ToolRequest):
                call = {"id": uuid.uuid4().hex[:12], "name": move.name, "arguments": move.arguments}
                messages.append(_message("assistant", type="tool_call", **call))
            else:
                messages.append(_message("assistant", type="text", content=move))
            span.set_attribute("gen_ai.output.messages", json.dumps(messages[-1:]))
        return move

    def _use_tool(self, request: ToolRequest, call_id: str) -> Any:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": request.name,
            "gen_ai.tool.call.id": call_id,
            "gen_ai.tool.call.arguments": json.dumps(request.arguments),
        }
        try:
            with self._tracer.start_as_current_span(f"execute_tool {request.name}", attributes=attributes) as span:
                result = scripted_model.OPERATIONS[request.name](*request.arguments.values())
                span.set_attribute("gen_ai.tool.call.result", json.dumps(result))
        except ZeroDivisionError as error:
            return str(error)
        return result


def _message(role: str, **part: Any) -> Message:
    return {"role": role, "parts": [part]}
