"""OpenAI's Responses format. Nothing is stored, so reasoning must come back encrypted."""

from secrets import token_hex

from tests.support.provider import chat
from tests.support.provider.rules import (
    Calls,
    check_arguments,
    check_tools,
    check_unique,
    require,
    result_text,
    sign,
    text_of,
)
from tests.support.provider.script import Seen, halves

STREAM_ERROR = {"type": "error", "code": "server_error", "message": "The server had an error.", "param": None}
key, error, overflow = chat.key, chat.error, chat.overflow

# An item's id ends with its reply's tag, which starts with this if the reply had reasoning.
REASONED = "r"


def read(body):
    seen, calls = Seen("responses", body, system=body.get("instructions") or ""), Calls(id_limit=64)
    # Unlike Chat Completions, this format is strict unless told otherwise.
    tools = [(tool["name"], tool["parameters"], tool.get("strict", True)) for tool in body.get("tools", [])]
    seen.tools = check_tools(tools, openai=True)
    items = body["input"]
    require(items, "empty input")
    _check_reasoning(items, body["model"])
    previous = None
    for item in items:
        kind = item.get("role") or item["type"]
        in_reply = previous in ("assistant", "function_call", "reasoning")
        if kind in ("assistant", "function_call", "reasoning") and not in_reply:
            calls.settle()
            seen.messages.append(("assistant", ""))
        if kind == "function_call":
            calls.call(item["call_id"], item["name"])
            check_arguments(item["arguments"])
        elif kind == "function_call_output":
            calls.result(item["call_id"])
            seen.messages.append(("tool", result_text(item["output"])))
        elif kind == "assistant":
            seen.messages[-1] = (kind, seen.messages[-1][1] + text_of(item["content"]))
        elif kind == "user":
            calls.settle()
            seen.messages.append((kind, text_of(item["content"])))
        elif kind in ("system", "developer"):
            seen.system += text_of(item["content"])
        else:
            require(kind == "reasoning", f"unknown item: {kind}")
        previous = kind
    calls.settle()
    return seen


def _check_reasoning(items, model):
    check_unique([item["id"] for item in items if "id" in item], "item ids")
    present = set()
    for item, following in zip(items, [*items[1:], {}], strict=True):
        tag = _tag(item)
        if item.get("type") == "reasoning":
            require(item.get("encrypted_content") == sign(model, item.get("id")), "altered reasoning item")
            require(_tag(following) == tag, "reasoning item without its following item")
            present.add(tag)
        elif tag.startswith(REASONED):
            require(tag in present, f"item {item['id']} without its reasoning item")


def _tag(item):
    return item.get("id", "").rpartition("_")[2]


def events(turn, seen):
    """Yields (event, whether it is a delta of content)."""
    for number, (kind, fields) in enumerate(_events(turn, seen)):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}, kind.endswith(".delta")


def _events(turn, seen):
    model, tag = seen.body["model"], (REASONED if turn.thinking else "") + token_hex(8)
    response = {"id": f"resp_{tag}", "object": "response", "created_at": 1_790_000_000, "model": model}
    yield "created", {"response": response | {"status": "in_progress", "output": []}}
    output = []

    def stream(item, kind, text, finished, **place):
        place |= {"output_index": len(output), "item_id": item["id"]}
        yield "output_item.added", {"output_index": len(output), "item": item}
        for half in halves(text):
            yield f"{kind}.delta", place | {"delta": half}
        yield f"{kind}.done", place | {"arguments" if "arguments" in item else "text": text}
        yield "output_item.done", {"output_index": len(output), "item": item | finished}
        output.append(item | finished)

    if turn.thinking:
        item = {"type": "reasoning", "id": f"rs_{tag}", "summary": []}
        finished = {"summary": [{"type": "summary_text", "text": turn.thinking}]}
        if "reasoning.encrypted_content" in seen.body.get("include", []):
            finished["encrypted_content"] = sign(model, item["id"])
        yield from stream(item, "reasoning_summary_text", turn.thinking, finished, summary_index=0)
    if turn.text:
        item = {"type": "message", "id": f"msg_{tag}", "role": "assistant", "content": []}
        finished = {"content": [{"type": "output_text", "text": turn.text, "annotations": []}]}
        yield from stream(item, "output_text", turn.text, finished, content_index=0, logprobs=[])
    for index, (name, arguments) in enumerate(turn.written_calls()):
        item = {"type": "function_call", "id": f"fc_{index}_{tag}", "call_id": f"call_{token_hex(12)}"}
        item |= {"name": name, "arguments": ""}
        yield from stream(item, "function_call_arguments", arguments, {"arguments": arguments})
    usage = {
        "input_tokens": seen.tokens,
        "input_tokens_details": {"cached_tokens": turn.cached},
        "output_tokens": turn.tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": seen.tokens + turn.tokens,
    }
    reasons = {"end": None, "length": "max_output_tokens", "filter": "content_filter"}
    reason = reasons.get(turn.stop, turn.stop)
    status = "incomplete" if reason else "completed"
    response |= {"status": status, "output": output, "usage": usage}
    yield status, {"response": response | {"incomplete_details": reason and {"reason": reason}}}
