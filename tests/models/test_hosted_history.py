"""Any history that the runtime can hold is accepted on the wire, and always as the same bytes."""

import json
from dataclasses import replace

import pytest
from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart, ToolCallPart

from selfmod.core.events import ignore
from selfmod.core.identity_cache import IdentityCache
from selfmod.core.messages import Note, Reply, Request, ToolCall, ToolResult, UserMessage
from selfmod.models.hosted import HostedModel, reasoning
from selfmod.models.hosted.sanitize import NOTE_HEADING
from tests.support.provider import SPECS, Turn
from tests.support.provider.fixtures import ADD, ask, each_format, hosted

HI = UserMessage("Hi")
THOUGHTFUL = Turn("Adding hunter2.", [("add", {"a": "hunter2"}), ("add", {"a": 2})], thinking="Pondering.")


def exchange(name="add", arguments="{}", result="3", ok=True, call_id="c1"):
    return [Reply(calls=(ToolCall(call_id, name, arguments),)), ToolResult(call_id, name, result, ok)]


def answered(reply):
    return [reply, *(ToolResult(call.id, call.name, "3") for call in reply.calls)]


BAD_ARGUMENTS = [
    '{"a": ',
    "[1]",
    '"x"',
    "null",
    "",
    '{"a": NaN}',
    '{"a": 1e999}',
    '{"a": "\\ud800"}',
    "[" * 5000,
]
BAD_ARGUMENTS.append('{"a":' * 300 + "1" + "}" * 300)
AWKWARD = {
    **{f"arguments {text[:20]}": [HI, *exchange(arguments=text)] for text in BAD_ARGUMENTS},
    **{f"name {name!r}": [HI, *exchange(name)] for name in ("two words", "x" * 200, "", "ü.x", "gone")},
    "foreign id": [HI, *exchange(call_id="functions.add:0|x"), *exchange(call_id="functions.add.0|x")],
    "empty result": [HI, *exchange(result="")],
    "blank failure": [HI, *exchange(result=" \n", ok=False)],
    "empty replies": [HI, Reply(), HI, Reply(" \n"), HI, Reply()],
    "blank text beside a call": [HI, replace(exchange()[0], text="\n"), exchange()[1]],
    "empty user message": [UserMessage("")],
    "users in a row": [HI, HI, Note("n"), HI],
    "replies in a row": [HI, Reply("a"), Reply("b"), *exchange()],
    "note first": [Note("Summary"), *exchange(), Note("")],
    "reply first": [*exchange(), HI],
    "reply last": [HI, Reply("Thinking aloud. ")],
    "nothing": [],
    "surrogates": [
        UserMessage("\udcff"),
        Reply("\udcff"),
        Note("\udcff"),
        *exchange("\udcff", "\udcff", "\udcff"),
    ],
    "foreign native": [HI, *(Reply("a", model="other", native=text) for text in ("?", "[]", "{}", "1")), HI],
}


@each_format
@pytest.mark.parametrize("tools", [[ADD], []], ids=["tools", "no tools"])
async def test_awkward_histories_are_accepted(spec, tools):
    async with hosted(spec, lambda seen: "Fine") as (model, provider):
        for label, messages in AWKWARD.items():
            assert (await model.reply(Request("", messages, tools), ignore)).text == "Fine", label
            assert provider.requests[-1].tools == [tool.name for tool in tools], label
    assert provider.rejected == []


@each_format
async def test_each_message_arrives_in_its_role(spec):
    calls = (ToolCall("c1", "add", "{oops"), ToolCall("c2", "add", "{}"))
    results = [ToolResult("c1", "add", 'Bad "JSON"', ok=False), ToolResult("c2", "add", "3")]
    async with hosted(spec, ["Fine"]) as (model, provider):
        await ask(model, Note("Earlier."), HI, Reply("Adding.", calls), *results, UserMessage("And?"))
    opening = [f"{NOTE_HEADING}\nEarlier.", "Hi"]
    assert provider.requests[0].messages == [
        *(("user", text) for text in (["\n\n".join(opening)] if spec == SPECS["chat"] else opening)),
        ("assistant", "Adding."),
        ("tool", 'Bad "JSON"'),
        ("tool", "3"),
        ("user", "And?"),
    ]
    assert b"{oops" in provider.requests[0].raw


@each_format
async def test_thinking_goes_back_but_redacted_text_does_not(spec):
    async with hosted(f"{spec}:high", [THOUGHTFUL, "Fine"]) as (model, provider):
        reply = await ask(model)
        calls = [ToolCall(f"new{n}", call.name, '{"a": "***"}') for n, call in enumerate(reply.calls)]
        await ask(model, HI, *answered(replace(reply, text="Adding [a secret].", calls=tuple(calls))))
    assert "hunter2" not in reply.native
    seen = provider.requests[1]
    assert b"Pondering." in seen.raw
    assert b"new1" in seen.raw
    assert b"hunter2" not in seen.raw
    assert reply.calls[0].id.encode() not in seen.raw
    assert seen.messages[1] == ("assistant", "Adding [a secret].")


@each_format
async def test_a_reply_that_no_longer_fits_its_outline_goes_back_plain(spec):
    async with hosted(f"{spec}:high", [THOUGHTFUL, "a", "b", "c"]) as (model, provider):
        reply = await ask(model)
        for change in ({"text": ""}, {"calls": reply.calls[:1]}, {"text": "", "calls": ()}):
            await ask(model, HI, *answered(replace(reply, **change)))
            assert b"Pondering." not in provider.requests[-1].raw


@each_format
async def test_a_reply_needs_no_native_without_thinking_or_with_nothing_else(spec):
    async with hosted(spec, [Turn("Hi", [("add", {})]), Turn(thinking="Hm.")]) as (model, _):
        assert [(await ask(model)).native for _ in range(2)] == ["", ""]


@each_format
async def test_thinking_stays_with_the_model_that_made_it(spec):
    others = {*SPECS.values(), "openai:gpt-5", "anthropic:claude-sonnet-4-6"} - {spec}
    async with hosted(spec, lambda seen: THOUGHTFUL) as (model, provider):
        reply = await ask(model)
        for name in others:
            other = HostedModel(f"{name}:high")
            await ask(other, HI, *answered(reply))
            await other.close()
            assert b"Pondering." not in provider.requests[-1].raw
    async with hosted(spec, ["Fine"]) as (model, elsewhere):
        await ask(model, HI, *answered(reply))
    assert elsewhere.url == provider.url or b"Pondering." not in elsewhere.requests[0].raw


@each_format
async def test_the_prefix_is_stable_across_steps_and_restarts(spec):
    async with hosted(f"{spec}:high", lambda seen: THOUGHTFUL) as (model, provider):
        history = [HI, *exchange("a b", "{"), Reply("Done."), HI, *answered(await ask(model))]
        reply = await ask(model, *history)
        await model.close()
        await ask(model, *map(replace, history))
        await ask(model, *history, *answered(reply), Note("<system>A change.</system>"))
    _, first, restarted, longer = provider.requests
    assert first.raw == restarted.raw
    field = "input" if "input" in first.body else "messages"
    shortened = longer.body | {field: longer.body[field][: len(first.body[field])]}
    assert json.dumps(shortened) == json.dumps(first.body)


def test_a_message_is_mapped_once_and_forgotten_with_it():
    mapped = []
    memo = IdentityCache(lambda message: mapped.append(message.text) or message.text)
    assert [memo(HI), memo(HI)] == ["Hi", "Hi"]
    assert mapped == ["Hi"]
    # Short-lived messages reuse each other's addresses.
    assert [memo(Note(str(n))) for n in range(50)] == [str(n) for n in range(50)]


def test_the_outline_keeps_the_order_of_interleaved_parts():
    marks = {"provider_name": "p"}
    parts = [
        ThinkingPart("", id="r1", signature="s1", **marks),
        TextPart("First. ", id="m1", provider_details={"phase": "commentary"}, **marks),
        ToolCallPart("add", {}, "c1", id="f1", **marks),
        ThinkingPart("Hm.", id="r2", signature="s2", **marks),
        TextPart("Second.", id="m2", **marks),
    ]
    dropped = {"input_transformations": [{"type": "thinking_dropped"}]}
    packed = reasoning.pack(
        ModelResponse(parts, provider_details=dropped | {"finish_reason": "stop"}), "maker"
    )
    response = reasoning.unpack(packed, "maker", "p", "First. Second.", [ToolCallPart("add", {}, "c1")])
    assert (response.parts, response.provider_details) == (parts, dropped)
