"""Retries, broken streams, and what each error tells the owner."""

import asyncio
import socket
import sys
import traceback

import pytest

from selfmod.core.errors import ContextOverflow, ModelError
from selfmod.core.events import Retrying, Text, ignore
from selfmod.core.messages import UserMessage
from selfmod.models.hosted import Patience
from selfmod.models.hosted.retries import Transient, Unreachable
from tests.support.provider import KEY, SPECS, Fail, Turn
from tests.support.provider.fixtures import HELLO, ask, each_format, hosted

CALL = [("add", {"a": 1})]
PASSING = [
    *(Fail(status) for status in (408, 429, 500, 502, 503, 529)),
    *(
        Turn("Lost text", calls, cut=cut)
        for cut in (True, "clean", "error", "garbled")
        for calls in ((), CALL)
    ),
    Turn(cut="clean"),
]


def prefix(spec):
    return spec.partition(":")[0].removesuffix("-chat").upper()


async def failure(model):
    """The error's whole report, with its causes."""
    with pytest.raises(ModelError) as caught:
        await ask(model)
    return "".join(traceback.format_exception(caught.value))


@each_format
async def test_passing_failures_are_retried_and_announced(spec):
    async with hosted(spec, [turn for broken in PASSING for turn in (broken, "Whole")]) as (model, provider):
        for broken in PASSING:
            events = []
            reply = await model.reply(HELLO, events.append)
            assert (reply.text, reply.calls) == ("Whole", ()), broken
            assert [type(event) for event in events].count(Retrying) == 1, broken
            assert isinstance(events[-3], Retrying)
            assert events[-2:] == [Text("Wh"), Text("ole")]
    assert len({seen.raw for seen in provider.requests}) == 1


@each_format
@pytest.mark.parametrize("broken", [Fail(500), Turn("Lost", CALL, cut="clean")])
async def test_retries_run_out_and_are_not_stacked(spec, broken):
    async with hosted(spec, lambda seen: broken, retries=2) as (model, provider):
        assert "Gave up after attempt 3" in await failure(model)
    assert len(provider.requests) == 3


@each_format
async def test_retry_after_reaches_the_wait(spec, monkeypatch):
    asked = []
    monkeypatch.setattr(Patience, "wait", lambda self, failure, made: asked.append(failure.retry_after) or 0)
    async with hosted(spec, [Fail(429, retry_after=7), Fail(503, retry_after=9), "Hi"]) as (model, _):
        await ask(model)
    assert asked == [7, 9]


def test_waits_grow_and_are_bounded():
    patience = Patience()
    waits = [patience.wait(Transient(""), made) for made in range(patience.retries)]
    assert waits == sorted(set(waits))
    assert patience.wait(Transient(""), patience.retries) is None
    assert patience.wait(Transient("", retry_after=7), 0) == 7
    assert patience.wait(Transient("", retry_after=86400), 0) == patience.longest_wait
    assert sum(patience.wait(Unreachable(""), made) or 0 for made in range(10)) < 2


@each_format
async def test_silence_is_retried(spec):
    async with hosted(spec, lambda seen: Turn("Lost", cut="stall"), silence=0.05, retries=1) as (model, _):
        report = await failure(model)
    assert "timed out" in report or "Cannot reach" in report
    assert "Gave up after attempt" in report


@each_format
async def test_a_stream_is_bounded_in_time(spec):
    async with hosted(spec, [Turn("Lost", cut="stall")], deadline=0.05) as (model, _):
        assert "had not finished after 0.05 seconds" in await failure(model)


@each_format
@pytest.mark.parametrize(
    "turn", [Turn("x" * 200, cut="endless"), Turn(calls=[("add", "x" * 200)], cut="endless")]
)
async def test_a_stream_is_bounded_in_size(spec, turn):
    async with hosted(spec, [turn], max_characters=1000) as (model, provider):
        assert "more than 1,000 characters" in await failure(model)
        assert await asyncio.to_thread(provider.hung_up.wait, 60)


@each_format
async def test_cancelling_hangs_up_and_leaves_the_model_usable(spec):
    async with hosted(spec, [Turn("Lost", cut="stall"), "Hi"]) as (model, provider):
        started = asyncio.Event()
        task = asyncio.create_task(model.reply(HELLO, lambda event: started.set()))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert await asyncio.to_thread(provider.hung_up.wait, 60)
        assert (await ask(model)).text == "Hi"


@each_format
async def test_lasting_failures_are_explained_and_not_retried(spec):
    cases = {
        "Add credit": Fail(429, quota=True),
        "has no model": Fail(404),
        "rejected the request: No [hidden] here": Fail(400, message=f"No {KEY} here"),
        "Wrong region": Fail(403, message="Wrong region"),
    }
    async with hosted(spec, cases.values()) as (model, provider):
        for expected in cases:
            report = await failure(model)
            assert expected in report
            assert KEY not in report
    assert len(provider.requests) == len(cases)


@each_format
async def test_overflow(spec):
    async with hosted(spec, window=500) as (model, provider):
        with pytest.raises(ContextOverflow):
            await ask(model, UserMessage("word " * 500))
    assert len(provider.rejected) == 1


@each_format
@pytest.mark.parametrize("fail", [Fail(413), Fail(400, message="request exceeds the available context size")])
async def test_other_ways_to_say_overflow(spec, fail):
    async with hosted(spec, [fail]) as (model, _):
        with pytest.raises(ContextOverflow):
            await ask(model)


@each_format
@pytest.mark.parametrize("key", ["sk-wrong-value", "sk-wrong-value\n", "sk-wrong-valué"])
async def test_a_bad_key_is_named_but_not_shown(spec, key):
    variable = f"{prefix(spec)}_API_KEY"
    async with hosted(spec, env={variable: key}) as (model, _):
        report = await failure(model)
    assert variable in report
    assert "sk-wrong" not in report


@each_format
async def test_an_unreachable_server_is_named_without_credentials(spec):
    variable = f"{prefix(spec)}_BASE_URL"
    # Bound but not listening: the port is ours, and it refuses connections.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        async with hosted(spec, env={variable: f"http://ann:pa55word@{address}/v1"}) as (model, _):
            report = await failure(model)
    assert f"Cannot reach http://{address}/v1" in report
    assert variable in report
    assert "Gave up after attempt 3" in report
    assert "pa55word" not in report


@pytest.mark.parametrize(
    ("spec", "env", "expected"),
    [
        (SPECS["responses"], {"OPENAI_API_KEY": None, "OPENAI_BASE_URL": None}, "OPENAI_API_KEY"),
        (SPECS["chat"], {"OPENAI_API_KEY": "", "OPENAI_BASE_URL": ""}, "OPENAI_API_KEY"),
        (SPECS["anthropic"], {"ANTHROPIC_API_KEY": None}, "ANTHROPIC_API_KEY"),
        ("openrouter:vendor/model", {}, "OPENROUTER_API_KEY"),
        ("ollama:qwen3", {"OLLAMA_BASE_URL": "box:1"}, "OLLAMA_BASE_URL is not a URL"),
        ("antropic:claude-haiku-4-5", {}, "Did you mean anthropic:claude-haiku-4-5"),
        ("Qwen/Qwen3-8B", {}, "local:"),
        ("groq:llama", {}, r"pip install .*groq"),
    ],
)
async def test_set_up_errors_say_what_to_do(spec, env, expected, monkeypatch):
    monkeypatch.setitem(sys.modules, "groq", None)
    async with hosted(spec, env=env) as (model, _):
        with pytest.raises(ModelError, match=expected):
            await model.context_window(ignore)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("anthropic:claude-haiku-45", "Did you mean anthropic:claude-haiku-4-5?"),
        ("openai:gpt-6-lunna", "Did you mean openai:gpt-6-luna?"),
        ("openai:gpt-5-mini", "deprecated it in favour of"),
        ("ollama:qwen3:8b", "ollama pull qwen3:8b"),
    ],
)
async def test_an_unknown_model_comes_with_advice(spec, expected):
    async with hosted(spec, [Fail(404)]) as (model, _):
        assert expected in await failure(model)
