"""Bodies by operation id, for where the required fields would teach little. Where to send data is left blank."""

from typing import Any

_TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
_CASE = {"message": "What is 19 + 23?", "answer": "42", "tool_calls": "sumTool(a=19, b=23)"}
_JUDGE = {
    "kind": "llm_judge",
    "level": "trace",
    "prompt": "Is this answer polite?\nQuestion: {trace.input}\nAnswer: {trace.output}",
}
_MONITOR = {
    "name": "tool-health",
    "filter": {"service": "math-tutor"},
    "evaluators": [
        {"evaluator": "step_success_rate"},
        {"evaluator": "tool_coverage", "params": {"required_tools": ["sumTool"]}},
    ],
}

EXAMPLE_BODIES: dict[str, Any] = {
    "create_monitor": _MONITOR,
    "edit_monitor": {"sampling_rate": 0.5},
    "create_evaluator": {"name": "politeness", **_JUDGE},
    "replace_evaluator": _JUDGE,
    "copy_evaluator": {"name": "my-copy"},
    "preview_evaluator": {"trace_id": _TRACE_ID, "params": {}},
    "create_provider": {"name": "judge", "model": "openai/gpt-4o-mini", "api_key": "your-key"},
    "replace_provider": {"model": "openai/gpt-4o-mini", "max_concurrency": 4},
    "create_webhook": {"name": "on-call", "url": "", "kinds": ["drift"]},
    "create_destination": {"name": "warehouse", "url": ""},
    "post_feedback": {"trace_id": _TRACE_ID, "name": "thumbs", "value": True},
    "apply": {"monitors": [_MONITOR]},
    "create_evalset": {"name": "regressions", "threads": [_CASE]},
    "replace_evalset": {"threads": [_CASE]},
    "import_evalset": [_CASE],
    "capture_thread": {"trace_id": _TRACE_ID, "conversation": True},
    "add_thread": {"id": "adds", **_CASE},
    "replace_thread": _CASE,
    "review_threads": {"threads": ["adds"]},
}
