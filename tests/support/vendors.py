"""Each vendor's own wire format, for the mock model server to answer in."""

from tests.support.model_server import GOOD, Refusal


def openai_reply(text, finish, counted):
    message = {"role": "assistant", "content": text}
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 30,
        "total_tokens": 130,
        "prompt_tokens_details": {"cached_tokens": 40},
        "completion_tokens_details": {"reasoning_tokens": 20},
    }
    choices = [{"index": 0, "message": message, "finish_reason": finish or "stop"}]
    return {"id": "1", "object": "chat.completion", "choices": choices} | ({"usage": usage} if counted else {})


def anthropic_reply(text, finish, counted):
    usage = {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 30}
    reply = {"id": "1", "type": "message", "role": "assistant", "model": "claude", "usage": usage if counted else {}}
    return reply | {"content": [{"type": "text", "text": text}], "stop_reason": finish or "end_turn"}


def gemini_reply(text, finish, counted):
    usage = {
        "promptTokenCount": 100,
        "cachedContentTokenCount": 40,
        "candidatesTokenCount": 10,
        "thoughtsTokenCount": 20,
        "totalTokenCount": 130,
    }
    candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": finish or "STOP"}
    return {"candidates": [candidate], "usageMetadata": usage if counted else {}}


def bedrock_reply(text, finish, counted):
    usage = {"inputTokens": 60, "cacheReadInputTokens": 40, "outputTokens": 30, "totalTokens": 130}
    output = {"message": {"role": "assistant", "content": [{"text": text}]}}
    return {
        "output": output,
        "stopReason": finish or "end_turn",
        "usage": usage if counted else dict.fromkeys(usage, 0),
    }


def ollama_reply(text, finish, counted):
    reply = {"message": {"role": "assistant", "content": text}, "done": True, "done_reason": finish or "stop"}
    return reply | ({"prompt_eval_count": 100, "eval_count": 30} if counted else {})


REPLIES = {
    "openai": openai_reply,
    "azure": openai_reply,
    "local": openai_reply,
    "anthropic": anthropic_reply,
    "gemini": gemini_reply,
    "bedrock": bedrock_reply,
    "ollama": ollama_reply,
}


def reply(vendor, text=GOOD, finish=None, counted=True):
    """100 tokens read, 40 of them cached, and 30 written, 20 of them reasoning."""
    return REPLIES[vendor](text, finish, counted)


def error(vendor, status, message="No.", code=None, headers=None):
    body = {
        "anthropic": {"type": "error", "error": {"type": code or "invalid_request_error", "message": message}},
        "gemini": {"error": {"code": status, "message": message, "status": "ERROR", "details": [{"reason": code}]}},
        "bedrock": {"message": message},
        "ollama": {"error": message},
        "local": {"error": {"code": status, "message": message, "type": code}},
    }.get(vendor, {"error": {"message": message, "type": "invalid_request_error", "code": code}})
    return Refusal(status, headers=headers or {}, body=body)
