from functools import partial

import openai
import pytest

from selfmod.testing import Reply, Usage, call
from tests.support.agents import ADD
from tests.support.served import CHAT


def client_of(api):
    return openai.AsyncOpenAI(base_url=f"{api.url}/v1", api_key=CHAT, http_client=api.stranger)


def said(*texts):
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]


async def test_resent_history_leads_to_its_conversation(serve):
    api = await serve(
        Reply(calls=(call("check_budget"),), usage=Usage(1, 1)),
        Reply("Hello.", usage=Usage(7, 3)),
        otherwise="Fine.",
    )
    client = client_of(api)
    assert [model.id async for model in client.models.list()] == ["a"]

    async def ask(*texts, user="ann"):
        reply = await client.chat.completions.create(
            model="a", messages=said(*texts), user=user, temperature=0
        )
        return reply, api.process.run(reply.id.removeprefix("chatcmpl-"))

    reply, first = await ask("Hi.")
    assert (reply.choices[0].message.content, reply.choices[0].message.tool_calls) == ("Hello.", None)
    assert (reply.usage.prompt_tokens, reply.usage.total_tokens, first.user) == (8, 12, "ann")
    _, other = await ask("Hi.", "Hello.", "And?", user="bob")
    _, second = await ask("Hi.", "Hello.", "And?")
    assert (second.conversation, second.task) == (first.conversation, "And?")
    _, regenerated = await ask("Hi.", "Hello.", "And?")
    for run in (other, regenerated):
        assert run.conversation != first.conversation
        assert '{"role": "assistant", "text": "Hello."}' in run.task


async def test_a_stream_has_text_and_usage_and_no_calls(serve):
    api = await serve(
        Reply("Looking.", (call("check_budget"),), usage=Usage(1, 1)),
        Reply("Plenty.", usage=Usage(7, 3)),
        "Fine.",
    )
    create = client_of(api).chat.completions.create
    stream = await create(
        model="a", messages=said("Hi."), user="ann", stream=True, stream_options={"include_usage": True}
    )
    *chunks, last = [chunk async for chunk in stream]
    text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert (text, chunks[-1].choices[0].finish_reason, last.usage.total_tokens) == (
        "Looking.\n\nPlenty.",
        "stop",
        12,
    )
    assert "check_budget" not in str(chunks)
    await create(model="a", messages=said("Hi.", text, "And?"), user="ann")
    assert len({run.conversation for run in api.process.runs()}) == 1


async def test_a_run_with_no_answer_is_an_error_that_is_not_retried(serve):
    api = await serve(
        call("create_tool", python_code=ADD), otherwise=RuntimeError("private"), approval="always"
    )
    create = partial(client_of(api).chat.completions.create, user="ann")
    with pytest.raises(openai.ConflictError, match="waits for the agent's owner"):
        await create(model="a", messages=said("Hi."))
    with pytest.raises(openai.InternalServerError, match="The run failed"):
        await create(model="a", messages=said("Hi."))
    with pytest.raises(openai.APIError, match="The run failed"):
        [chunk async for chunk in await create(model="a", messages=said("Hi."), stream=True)]
    with pytest.raises(openai.NotFoundError):
        await create(model="b", messages=said("Hi."))
    for messages in (said("Hi.", "Hello."), said([{"type": "image_url", "image_url": {"url": "data:,"}}])):
        with pytest.raises(openai.BadRequestError):
            await create(model="a", messages=messages)
    assert len(api.process.runs()) == 3
