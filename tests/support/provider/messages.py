"""Anthropic's Messages format."""

import json
from itertools import groupby
from secrets import token_hex

from tests.support.provider.rules import Calls, check_tools, require, sign, text_of
from tests.support.provider.script import Fail, Seen, halves

STREAM_ERROR = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def key(headers):
    return headers.get("x-api-key") or headers.get("Authorization", "").removeprefix("Bearer ")


def read(body):
    seen, calls = Seen("anthropic", body), Calls(id_limit=64)
    seen.system = text_of(body["system"]) if "system" in body else ""
    tools = [(tool["name"], tool["input_schema"], tool.get("strict")) for tool in body.get("tools", [])]
    names = check_tools(tools, openai=False)
    seen.tools = [] if body.get("tool_choice", {}).get("type") == "none" else names
    require(body["max_tokens"] > body.get("thinking", {}).get("budget_tokens", 0), "max_tokens is too small")
    require(json.dumps(body).count('"cache_control": {') <= 4, "more than four cache breakpoints")
    messages = body["messages"]
    require(messages, "empty messages")
    require(messages[0]["role"] == messages[-1]["role"] == "user", "the user must come first and last")
    for message in messages:
        if message["role"] == "user":
            _read_user(_blocks(message), seen, calls)
        else:
            require(message["role"] == "assistant", f"unknown role: {message['role']}")
            _read_assistant(_blocks(message), seen, calls)
    require(names or not calls.ids, "tool_use blocks without tools")
    if body.get("thinking", {}).get("type") == "enabled":
        _check_turn_opens_with_thinking(messages)
    return seen


def _blocks(message):
    content = message["content"]
    require(content, "empty content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _read_user(blocks, seen, calls):
    for block in blocks:
        if block["type"] == "tool_result":
            calls.result(block["tool_use_id"])
            seen.messages.append(("tool", text_of(block["content"])))
        else:
            calls.settle()
            seen.messages.append(("user", text_of([block])))
    calls.settle()


def _read_assistant(blocks, seen, calls):
    calls.settle()
    text = ""
    for block in blocks:
        if block["type"] == "thinking":
            require(
                block.get("signature") == sign(seen.body["model"], block["thinking"]), "invalid signature"
            )
        elif block["type"] == "tool_use":
            calls.call(block["id"], block["name"])
            require(isinstance(block["input"], dict), "tool input must be an object")
        else:
            text += text_of([block])
    require(blocks[-1]["type"] != "thinking", "the final block cannot be thinking")
    seen.messages.append(("assistant", text))


def _check_turn_opens_with_thinking(messages):
    opening = None
    for role, group in groupby(messages, key=lambda message: message["role"]):
        first = _blocks(next(group))[0]["type"]
        if role == "assistant":
            opening = opening or first
        elif first != "tool_result":
            opening = None
    require(opening in (None, "thinking"), "the unfinished turn must start with a thinking block")


def events(turn, seen):
    """Yields (event, whether it is a delta of content)."""
    model = seen.body["model"]
    usage = {
        "input_tokens": seen.tokens - turn.cached,
        "cache_read_input_tokens": turn.cached,
        "output_tokens": 1,
    }
    message = {"id": f"msg_{token_hex(8)}", "type": "message", "role": "assistant", "model": model}
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}, False
    blocks = []
    if turn.thinking:
        deltas = [{"type": "thinking_delta", "thinking": half} for half in halves(turn.thinking)]
        deltas.append({"type": "signature_delta", "signature": sign(model, turn.thinking)})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if turn.text:
        deltas = [{"type": "text_delta", "text": half} for half in halves(turn.text)]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for name, arguments in turn.written_calls():
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(arguments)]
        blocks.append(
            ({"type": "tool_use", "id": f"toolu_{token_hex(12)}", "name": name, "input": {}}, deltas)
        )
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}, False
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}, True
        yield {"type": "content_block_stop", "index": index}, False
    reasons = {"end": "tool_use" if turn.calls else "end_turn", "length": "max_tokens", "filter": "refusal"}
    delta = {"stop_reason": reasons.get(turn.stop, turn.stop), "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": turn.tokens}}, False
    yield {"type": "message_stop"}, False


def error(fail: Fail, model):
    if fail.quota:
        return 400, _error(400, "Your credit balance is too low to access the Anthropic API.")
    return fail.status, _error(fail.status, f"model: {model}" if fail.status == 404 else fail.message)


def overflow(tokens, window):
    return _error(400, f"prompt is too long: {tokens} tokens > {window} maximum")


def _error(status, message):
    return {"type": "error", "error": {"type": ERROR_TYPES.get(status, "api_error"), "message": message}}
