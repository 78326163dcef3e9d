"""OpenAI's Chat Completions format."""

from secrets import token_hex

from tests.support.provider.rules import Calls, check_arguments, check_tools, require, result_text, text_of
from tests.support.provider.script import Fail, Seen, halves

STREAM_ERROR = {"error": {"message": "The server had an error.", "type": "server_error", "code": None}}


def key(headers):
    return headers.get("Authorization", "").removeprefix("Bearer ")


def read(body):
    seen, calls = Seen("chat", body), Calls(id_limit=40)
    require(body.get("tools") != [], "empty tools")
    require("tools" in body or "tool_choice" not in body, "tool_choice without tools")
    functions = [tool["function"] for tool in body.get("tools", [])]
    seen.tools = check_tools([(f["name"], f["parameters"], f.get("strict")) for f in functions], openai=True)
    require(body["messages"], "empty messages")
    for message in body["messages"]:
        role, content = message["role"], message.get("content")
        if role == "tool":
            calls.result(message["tool_call_id"])
            seen.messages.append((role, result_text(content)))
            continue
        calls.settle()
        if role in ("system", "developer"):
            seen.system += text_of(content)
            continue
        require(role in ("user", "assistant"), f"unknown role: {role}")
        require(message.get("tool_calls") != [], "empty tool_calls")
        for call in message.get("tool_calls", []):
            calls.call(call["id"], call["function"]["name"])
            check_arguments(call["function"]["arguments"])
        seen.messages.append((role, "" if calls.open and not content else text_of(content)))
    calls.settle()
    return seen


def events(turn, seen):
    """Yields (event, whether it is a delta of content)."""
    head = {"id": f"chatcmpl-{token_hex(8)}", "object": "chat.completion.chunk", "created": 1_790_000_000}
    head["model"] = seen.body["model"]

    def chunk(finish_reason=None, **delta):
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    yield chunk(role="assistant"), False
    for half in halves(turn.thinking):
        yield chunk(reasoning=half), True
    for half in halves(turn.text):
        yield chunk(content=half), True
    for index, (name, arguments) in enumerate(turn.written_calls()):
        call = {"index": index, "id": f"call_{token_hex(12)}", "type": "function"}
        yield chunk(tool_calls=[call | {"function": {"name": name, "arguments": ""}}]), False
        for half in halves(arguments):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": half}}]), True
    reasons = {"end": "tool_calls" if turn.calls else "stop", "length": "length", "filter": "content_filter"}
    yield chunk(reasons.get(turn.stop, turn.stop)), False
    if turn.usage and seen.body.get("stream_options", {}).get("include_usage"):
        usage = {
            "prompt_tokens": seen.tokens,
            "completion_tokens": turn.tokens,
            "total_tokens": seen.tokens + turn.tokens,
            "prompt_tokens_details": {"cached_tokens": turn.cached},
        }
        yield head | {"choices": [], "usage": usage}, False
    yield "[DONE]", False


def error(fail: Fail, model):
    if fail.quota:
        return 429, _error("You exceeded your current quota.", "insufficient_quota", "insufficient_quota")
    code = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}.get(fail.status)
    return fail.status, _error(fail.message, code, "server_error" if fail.status >= 500 else None)


def overflow(tokens, window):
    message = f"This model's maximum context length is {window} tokens. Your messages resulted in {tokens}."
    return _error(message, "context_length_exceeded")


def _error(message, code, kind=None):
    return {
        "error": {"message": message, "type": kind or "invalid_request_error", "param": None, "code": code}
    }
