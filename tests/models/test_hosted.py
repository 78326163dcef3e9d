"""Naming, set-up and ordinary replies."""

import asyncio
import json
import os
import subprocess
import sys

import pytest

from selfmod.core.errors import ConfigError
from selfmod.core.events import Text, ignore
from selfmod.core.messages import ToolSpec, UserMessage
from selfmod.core.model import Model
from selfmod.models.hosted import Spec, parse_spec
from selfmod.models.hosted.endpoint import ollama_url
from tests.support.provider import SPECS, Turn
from tests.support.provider.fixtures import HELLO, ask, each_format, hosted


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("openai:gpt-5-mini", Spec("openai", "gpt-5-mini")),
        ("openai/gpt-5-mini:high", Spec("openai", "gpt-5-mini", "high")),
        ("openai:gpt-5-mini:medium", Spec("openai", "gpt-5-mini", "medium")),
        ("openai:ft:gpt-4o:org::abc", Spec("openai", "ft:gpt-4o:org::abc")),
        ("ollama:qwen3:8b", Spec("ollama", "qwen3:8b")),
        ("ollama/qwen3:8b:medium", Spec("ollama", "qwen3:8b", "medium")),
        ("ollama:phi3:medium", Spec("ollama", "phi3:medium")),
        ("ollama:high", Spec("ollama", "high")),
        ("openrouter:vendor/model", Spec("openrouter", "vendor/model")),
        ("openrouter/vendor/model:free", Spec("openrouter", "vendor/model:free")),
        ("gateway/openai:gpt-5:low", Spec("gateway/openai", "gpt-5", "low")),
    ],
)
def test_specs(text, expected):
    assert parse_spec(text) == expected


@pytest.mark.parametrize(
    "text", ["", "gpt-5-mini", "openai:", ":gpt-5", "openai: ", "/gpt-5", "openai::high"]
)
def test_a_spec_needs_a_provider_and_a_model(text):
    with pytest.raises(ConfigError, match="both a provider and a model"):
        parse_spec(text)


def test_ollama_has_a_default_address():
    assert ollama_url({}) == ollama_url({"OLLAMA_BASE_URL": ""}) == "http://localhost:11434/v1"
    for given in ("http://box:1", "http://box:1/", "http://box:1/v1/"):
        assert ollama_url({"OLLAMA_BASE_URL": given}) == "http://box:1/v1"


def test_making_a_model_imports_no_sdk():
    code = (
        "import sys; from selfmod.models import open_model; open_model('openai:gpt-5-mini');"
        "print(sorted({'pydantic_ai', 'openai', 'anthropic', 'httpx2'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize(
    ("spec", "env", "window"),
    [
        (SPECS["responses"], {}, 400_000),
        (SPECS["anthropic"], {}, 200_000),
        ("openai-chat:home-made", {}, 32_768),
        ("ollama:qwen3:8b", {}, 4096),
        ("ollama:qwen3:8b", {"OLLAMA_CONTEXT_LENGTH": "16384"}, 16_384),
    ],
)
async def test_the_window_is_known_without_a_request(spec, env, window):
    async with hosted(spec, env=env) as (model, provider):
        assert await model.context_window(ignore) == window
        assert provider.connections == []


@each_format
async def test_text_is_streamed_and_calls_are_returned(spec):
    turn = Turn("Adding é.", [("add", {"a": 1}), ("add", ""), ("no such", "{oops")], thinking="Hm.")
    async with hosted(spec, [turn]) as (model, provider):
        events = []
        reply = await model.reply(HELLO, events.append)
    assert isinstance(model, Model)
    assert events == [Text("Addi"), Text("ng é.")]
    assert (reply.text, reply.model) == ("Adding é.", spec)
    calls = [(call.name, call.arguments) for call in reply.calls]
    assert calls == [("add", '{"a": 1}'), ("add", "{}"), ("no such", "{oops")]
    [seen] = provider.requests
    assert (seen.system, seen.tools, seen.messages) == ("Be brief.", ["add"], [("user", "Hello")])


@each_format
async def test_an_empty_reply_is_a_reply(spec):
    async with hosted(spec, [""]) as (model, _):
        reply = await ask(model)
    assert (reply.text, reply.calls) == ("", ())


@each_format
async def test_usage_counts_cached_tokens_and_prices_them_lower(spec):
    async with hosted(spec, ["Hi", Turn("Hi", cached=40)]) as (model, provider):
        fresh, cached = (await ask(model)).usage, (await ask(model)).usage
    assert fresh.input_tokens == cached.input_tokens == provider.requests[0].tokens
    assert fresh.output_tokens == Turn("Hi").tokens
    assert fresh.dollars == 0 if spec.startswith("vllm") else fresh.dollars > cached.dollars > 0


@pytest.mark.parametrize("key", [None, ""])
async def test_a_private_server_needs_no_key(key):
    async with hosted("openai-chat:home-made", ["Hi"], key=None, env={"OPENAI_API_KEY": key}) as (model, _):
        reply = await ask(model)
    assert (reply.text, reply.usage.dollars) == ("Hi", 0)


@pytest.mark.parametrize(
    ("spec", "sent"),
    [
        ("openai/gpt-5-mini:high", '"reasoning": {"effort": "high"'),
        ("openai-chat:gpt-5-mini:low", '"reasoning_effort": "low"'),
        ("ollama:qwen3:8b:high", '"reasoning_effort": "high"'),
        ("anthropic/claude-haiku-4-5:high", '"budget_tokens"'),
        ("anthropic/claude-sonnet-4-6:high", '"effort": "high"'),
    ],
)
async def test_effort_reaches_the_provider(spec, sent):
    async with hosted(spec, ["Hi"]) as (model, provider):
        await ask(model)
    assert model.name == spec
    assert provider.requests[0].body["model"] == parse_spec(spec).model
    assert sent in json.dumps(provider.requests[0].body)


async def test_anthropic_is_asked_to_cache():
    async with hosted(SPECS["anthropic"], ["Hi"]) as (model, provider):
        await ask(model)
    body = provider.requests[0].body
    assert "cache_control" in body["system"][-1]
    assert "cache_control" in body or "cache_control" in body["messages"][-1]["content"][-1]


@each_format
async def test_one_connection_is_reused_and_then_closed(spec):
    async with hosted(spec, lambda seen: "Hi") as (model, provider):
        for _ in range(3):
            await ask(model)
        assert len(provider.connections) == 1
        assert not provider.hung_up.is_set()
        await model.close()
        assert await asyncio.to_thread(provider.hung_up.wait, 60)


@each_format
async def test_conversations_share_a_model(spec):
    async with hosted(spec, lambda seen: seen.messages[-1][1]) as (model, _):
        replies = await asyncio.gather(*(ask(model, UserMessage(f"Number {n}")) for n in range(8)))
    assert [reply.text for reply in replies] == [f"Number {n}" for n in range(8)]


async def offered(spec, parameters):
    async with hosted(spec, ["Hi"]) as (model, provider):
        await ask(model, tools=[ToolSpec("tool", "Does it.", parameters)])
    [tool] = provider.requests[0].body["tools"]
    tool = tool.get("function", tool)
    assert not tool.get("strict")
    return tool.get("parameters") or tool["input_schema"], tool["description"]


@each_format
async def test_loose_schemas_arrive_as_they_are(spec):
    properties = {
        "anything": {},
        "title": {"type": "string", "default": "x", "minLength": 1},
        "options": {"type": "object", "properties": {}, "additionalProperties": True},
        "either": {"oneOf": [{"type": "string"}, {"type": "null"}]},
        "type": {"enum": ["array"], "default": {"type": "array"}},
        "free": True,
    }
    schema = {"type": "object", "properties": properties, "required": ["anything"]}
    assert await offered(spec, schema) == (schema, "Does it.")


@each_format
async def test_arrays_gain_items(spec):
    properties = {
        "default": {"type": "array"},
        "maybe": {"anyOf": [{"type": ["array", "null"]}, {"type": "string"}]},
    }
    schema, _ = await offered(spec, {"type": "object", "properties": properties})
    assert schema["properties"]["default"] == {"type": "array", "items": {}}
    assert schema["properties"]["maybe"]["anyOf"][0]["items"] == {}
    assert properties["default"] == {"type": "array"}


@each_format
@pytest.mark.parametrize(
    "parameters",
    [
        {"type": "object", "anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"type": "object", "properties": {"a": {"type": "str"}}},
        {"type": "object", "properties": {"a": {"default": float("inf")}}},
        {"type": "object", "properties": {"größe": {"type": "integer"}}},
        {"type": "object", "properties": {"a": {"$ref": "#/$defs/Missing"}}},
        {"type": "object", "properties": {"a": {"$ref": "other.json"}}},
    ],
)
async def test_a_schema_that_would_be_refused_is_told_in_words(spec, parameters):
    schema, description = await offered(spec, parameters)
    assert schema == {"type": "object", "properties": {}, "additionalProperties": True}
    assert description.endswith(json.dumps(parameters, ensure_ascii=False))


@each_format
async def test_a_recursive_schema_is_offered(spec):
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}
    schema, description = await offered(spec, node | {"$defs": {"Node": node}})
    assert schema.get("$defs") == {"Node": node} or json.dumps(node) in description


async def test_set_up_leaves_the_event_loop_running():
    async with hosted(SPECS["chat"]) as (model, _):
        opening = asyncio.create_task(model.context_window(ignore))
        await asyncio.sleep(0)
        assert not opening.done()
        assert await opening > 0
        assert os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] == "1"
