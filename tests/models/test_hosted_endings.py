"""What each provider's endings and usage come to in a run."""

from contextlib import asynccontextmanager

import pytest

from selfmod import AgentProcess, ProcessConfig
from selfmod.core.events import Started, Text
from selfmod.testing import Reply
from tests.support.provider import SPECS, Fail, Turn
from tests.support.provider.fixtures import ask, each_format, hosted


@pytest.fixture
def served(home):
    @asynccontextmanager
    async def start(spec, script, **options):
        async with (
            hosted(spec, script, **options) as (model, provider),
            AgentProcess("test", ProcessConfig(model=model), home=home) as process,
        ):
            yield process, provider

    return start


@each_format
async def test_an_answer_cut_by_the_token_limit_is_continued_and_counted(served, spec):
    turns = [Turn("Half an ans", thinking="Hm", stop="length"), Turn("an answer.")]
    async with served(spec, turns) as (process, provider):
        run = await process.ask("Go")
    assert (run.status, run.answer, provider.rejected) == ("done", "Half an answer.", [])
    assert run.tokens == sum(each.tokens for each in [*turns, *provider.requests])


@each_format
async def test_an_aborted_reply_is_asked_for_again_and_then_fails(served, spec):
    aborted = Turn("Half a sen", stop="abort")
    async with served(spec, [aborted, "Whole", *[aborted] * 3]) as (process, _):
        assert (await process.ask("Go")).answer == "Whole"
        run = await process.ask("Go")
    assert (run.status, run.answer, "'abort'" in run.error) == ("failed", "", True)


@each_format
async def test_thinking_alone_and_cut_calls_are_asked_for_again(served, spec):
    flawed = [
        Turn(thinking="Hm"),
        Turn(thinking="Hm", stop="length"),
        Turn(calls=[("list_capabilities", "")], stop="length"),
    ]
    async with served(spec, [turn for each in flawed for turn in (each, "Whole")]) as (process, _):
        runs = [await process.ask("Go") for _ in flawed]
    assert [(run.answer, run.tool_calls) for run in runs] == [("Whole", 0)] * 3


@each_format
async def test_a_refusal_is_not_asked_again_and_is_counted(served, spec):
    async with served(spec, [turn := Turn("Half", stop="filter")]) as (process, provider):
        run = await process.ask("Go")
    assert (run.status, "content filter" in run.error) == ("failed", True)
    assert run.tokens == turn.tokens + provider.requests[0].tokens


@pytest.mark.parametrize("stop", ["pause_turn", "model_context_window_exceeded"])
async def test_a_turn_that_anthropic_leaves_open_is_continued(served, stop):
    async with served(SPECS["anthropic"], [Turn("Half an ans", stop=stop), "an answer."]) as (process, _):
        assert (await process.ask("Go")).answer == "Half an answer."


@each_format
@pytest.mark.parametrize("last", ["Whole", Fail(400)])
async def test_a_broken_stream_is_counted(served, spec, last):
    async with served(spec, [Turn("word " * 400, cut="clean"), last]) as (process, _):
        run = await process.ask("task " * 400)
    assert run.output_tokens > 200
    assert run.input_tokens > 400


@pytest.mark.parametrize(
    ("spec", "reported", "expected"),
    [
        ("openai-chat:gpt-4o", True, (False, False, True)),
        ("openai-chat:gpt-4o", False, (True, False, True)),
        ("openai-chat:my-own", True, (False, True, False)),
        ("openai:my-own", True, (False, True, False)),
        ("ollama:qwen3", False, (True, False, False)),
    ],
)
async def test_usage_says_what_is_estimated_and_what_has_no_price(spec, reported, expected):
    async with hosted(spec, [Turn("Hello there", usage=reported)]) as (model, _):
        usage = (await ask(model)).usage
    assert (usage.estimated, usage.unpriced, usage.dollars > 0) == expected
    assert usage.input_tokens > 0 < usage.output_tokens


async def test_a_reply_that_the_embedded_model_did_not_generate_is_free(agent):
    assert (await (await agent(Reply("4", model="local:small"))).ask("Go")).tokens == 0


async def test_a_prompt_that_ollama_would_cut_is_not_sent(served):
    async with served("ollama:qwen3", ["Misread"]) as (process, provider):
        run = await process.ask("word " * 4000)
    assert (run.status, provider.requests) == ("failed", [])
    assert "OLLAMA_CONTEXT_LENGTH" in run.error


@each_format
async def test_a_cancelled_request_is_counted(served, spec):
    async with served(spec, [Turn("word " * 400, cut="stall")]) as (process, _):
        events = [await anext(stream := process.stream("task " * 400))]
        assert isinstance(events[0], Started)
        async for event in stream:
            if isinstance(event, Text) and not isinstance(events[-1], Text):
                process.cancel(events[0].run.id)
            events.append(event)
    run = events[-1].run
    assert (run.status, run.input_tokens > 400, run.output_tokens > 0) == ("stopped", True, True)
