"""The stand-in provider refuses what real ones refuse. Without that, the other tests would prove little."""

import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.support.provider import KEY, Provider
from tests.support.provider.rules import sign

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "anthropic": "/v1/messages"}
OBJECT = {"type": "object", "properties": {}}
USER = {"role": "user", "content": "Hi"}


def call(format, id="c1", name="add", arguments=None):
    function = {"name": name, "arguments": json.dumps(arguments or {})}
    block = {"type": "tool_use", "id": id, "name": name, "input": arguments or {}}
    return {
        "chat": {"role": "assistant", "tool_calls": [{"id": id, "function": function}]},
        "responses": {"type": "function_call", "call_id": id, **function},
        "anthropic": {"role": "assistant", "content": [block]},
    }[format]


def result(format, id="c1"):
    return {
        "chat": {"role": "tool", "tool_call_id": id, "content": "3"},
        "responses": {"type": "function_call_output", "call_id": id, "output": "3"},
        "anthropic": {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": id, "content": "3"}],
        },
    }[format]


def tool(format, name="add", schema=OBJECT, strict=False):
    fields = {
        "name": name,
        "strict": strict,
        "input_schema" if format == "anthropic" else "parameters": schema,
    }
    return {"function": fields} if format == "chat" else fields


def post(provider, format, messages=(USER,), key=KEY, **fields):
    body = {"model": "m", "stream": True, "max_tokens": 2000, "tools": [tool(format)], **fields}
    body["input" if format == "responses" else "messages"] = messages
    with closing(HTTPConnection(provider.url.removeprefix("http://"))) as connection:
        connection.request("POST", PATHS[format], json.dumps(body), {"Authorization": f"Bearer {key}"})
        response = connection.getresponse()
        response.read()
        return response.status


def assert_rejects(format, cases):
    with Provider([], window=1000) as provider:
        for reason, fields in cases:
            assert post(provider, format, **fields) == 400, reason
            assert reason in provider.rejected[-1]
        assert provider.requests == []


@pytest.mark.parametrize("f", PATHS)
def test_a_sound_request_needs_only_a_key_and_a_turn(f):
    messages = [USER, call(f), result(f)]
    with Provider(["Hi"]) as provider:
        assert [post(provider, f, messages, key=key) for key in ("", KEY, KEY)] == [401, 200, 400]
    assert provider.requests[0].format == f
    assert provider.requests[0].messages == [("user", "Hi"), ("assistant", ""), ("tool", "3")]
    assert provider.rejected == ["the script has no turn left"]


@pytest.mark.parametrize("f", PATHS)
def test_bad_histories(f):
    cases = [
        ("call without a result", [USER, call(f), USER]),
        ("call without a result", [USER, call(f), USER, result(f)]),
        ("result without a call", [USER, result(f)]),
        ("result without a call", [USER, call(f), result(f), result(f)]),
        ("duplicate call id", [USER, call(f), result(f), call(f), result(f)]),
        ("invalid call id", [USER, call(f, "a b"), result(f, "a b")]),
        ("invalid tool name", [USER, call(f, name="a b"), result(f)]),
        ("must be an object", [USER, call(f, arguments=[1]), result(f)]),
        ("empty content", [{"role": "user", "content": " "}]),
        ("empty content", [USER, {"role": "assistant", "content": ""}, USER]),
        ("empty", []),
        ("context overflow", [{"role": "user", "content": "word " * 1000}]),
    ]
    assert_rejects(f, [(reason, {"messages": messages}) for reason, messages in cases])


@pytest.mark.parametrize("f", PATHS)
def test_bad_tools(f):
    cases = [
        ("duplicate tool names", [tool(f), tool(f)]),
        ("invalid tool name", [tool(f, "x" * 65)]),
        ("of type object", [tool(f, schema={"type": "string"})]),
        ("not JSON Schema", [tool(f, schema=OBJECT | {"properties": {"a": {"type": "str"}}})]),
        ("top-level keyword", [tool(f, schema=OBJECT | {"anyOf": [{}]})]),
        ("strict mode", [tool(f, strict=True)]),
        ("property key", [tool(f, schema=OBJECT | {"properties": {"a b": {}}})])
        if f == "anthropic"
        else ("array without items", [tool(f, schema=OBJECT | {"properties": {"a": {"type": "array"}}})]),
    ]
    assert_rejects(f, [(reason, {"tools": tools}) for reason, tools in cases])


def test_bad_reasoning_items():
    reasoning = {"type": "reasoning", "id": "rs_r1", "encrypted_content": sign("m", "rs_r1")}
    rest = [call("responses") | {"id": "fc_r1"}, result("responses")]
    cases = [
        ("without its reasoning item", [USER, *rest]),
        ("altered reasoning item", [USER, reasoning | {"encrypted_content": "x"}, *rest]),
        ("without its following item", [USER, reasoning, USER]),
    ]
    assert_rejects("responses", [(reason, {"messages": messages}) for reason, messages in cases])


def test_anthropics_own_rules():
    plain = [USER, call("anthropic"), result("anthropic")]
    altered = {"type": "thinking", "thinking": "Altered", "signature": sign("m", "Original")}
    cases = [
        ("invalid signature", {"messages": [USER, {"role": "assistant", "content": [altered]}, USER]}),
        (
            "start with a thinking",
            {"messages": plain, "thinking": {"type": "enabled", "budget_tokens": 1024}},
        ),
        ("without tools", {"messages": plain, "tools": []}),
        ("first and last", {"messages": [USER, {"role": "assistant", "content": "Hi"}]}),
    ]
    assert_rejects("anthropic", cases)
