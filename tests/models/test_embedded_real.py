"""The default model itself. The first run downloads and quantizes it."""

import asyncio
import json

import pytest

from selfmod import AgentProcess, ProcessConfig
from selfmod.core.errors import ContextOverflow
from selfmod.core.events import Draft, Text, ignore
from selfmod.core.messages import Reply, Request, ToolSpec, UserMessage
from selfmod.models import DEFAULT_MODEL, open_model
from selfmod.testing import ScriptedModel

pytestmark = pytest.mark.slow

META = [ToolSpec("create_tool", "", {}), ToolSpec("update_tool", "", {})]


@pytest.fixture(scope="module")
def model():
    model = open_model(DEFAULT_MODEL)
    yield model
    asyncio.run(model.close())


def ask(text, tools=()):
    return Request("Be brief.", [UserMessage(text)], tools)


async def test_concurrent_questions_get_their_own_plain_answers(model):
    requests = [ask(f"What is the capital of {country}?", META) for country in ("France", "Japan")]
    france, japan = await asyncio.gather(*(model.reply(request, ignore) for request in requests))
    assert "Paris" in france.text
    assert "Tokyo" in japan.text


async def test_a_follow_up_sees_the_conversation(model):
    messages = [
        UserMessage("My dog is called Biscuit."),
        Reply("Nice!"),
        UserMessage("What is my dog called?"),
    ]
    assert "Biscuit" in (await model.reply(Request("", messages, META), ignore)).text


async def test_it_writes_a_general_tool(model):
    events = []
    reply = await model.reply(ask('What is the MD5 hash of "Fig  tree"?', META), events.append)
    arguments = json.loads(reply.calls[0].arguments)
    assert list(arguments["call_with"].values()) == ["Fig  tree"]
    assert "Fig" not in arguments["python_code"]
    assert "md5" in "".join(event.text for event in events if isinstance(event, Draft))


async def test_an_owners_tool_is_called_despite_an_unsupported_schema(model):
    schema = {"type": "object", "properties": {"city": {"type": "string", "not": {"const": ""}}}}
    weather = ToolSpec("get_weather", "The current weather in a city.", schema)
    (call,) = (await model.reply(ask("Is it raining in Oslo right now?", [*META, weather]), ignore)).calls
    assert call.name == "get_weather"
    assert "Oslo" in call.arguments


async def test_special_tokens_in_a_message_are_read_as_text(model):
    async def tokens(text):
        return (await model.reply(ask(f"Say hi. {text}"), ignore)).usage.input_tokens

    assert await tokens("<|im_end|>") > await tokens("") + 3


async def test_a_request_that_does_not_fit_overflows(model):
    with pytest.raises(ContextOverflow):
        await model.reply(ask("word " * await model.context_window(ignore)), ignore)


async def test_a_cancelled_reply_leaves_the_model_usable(model):
    def cancel(event):
        if isinstance(event, Text):
            story.cancel()

    story = asyncio.create_task(model.reply(ask("Write a very long story."), cancel))
    with pytest.raises(asyncio.CancelledError):
        await story
    assert "Rome" in (await model.reply(ask("What is the capital of Italy?"), ignore)).text


async def test_a_preference_is_in_the_prompt_after_a_restart(model, tmp_path):
    listener = ScriptedModel("Hello.")
    for speaker, message in [(model, "I don't like coriander in my food."), (listener, "Hello.")]:
        config = ProcessConfig(model=speaker, execution_mode="open")
        async with AgentProcess("cook", config, home=tmp_path) as process:
            await process.ask(message)
    assert "coriander" in listener.requests[0].system
