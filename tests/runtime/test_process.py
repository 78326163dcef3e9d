import asyncio

import pytest

from selfmod import (
    AgentProcess,
    AgentRuntime,
    ConfigError,
    ExecutionMode,
    OpenModeConfig,
    ProcessConfig,
    SelfmodError,
    TriggerEvent,
    events,
)
from selfmod.testing import Reply, ScriptedModel, ToolCall, Usage, call, last_text
from tests.support.agents import ADD, NAP, finish, install, until


def transcript(request):
    return " ".join(message.text for message in request.messages)


async def test_an_injected_event_is_worked_on_in_the_background():
    model = ScriptedModel(call("create_tool", python_code=ADD, call_with={"a": 1, "b": 2}), last_text)
    limits = OpenModeConfig(allow_identity_change=True, allow_mcp_connect=False, max_rebuilds=3)
    config = ProcessConfig(
        model=model, instructions="Adapt.", execution_mode=ExecutionMode.OPEN, open_mode=limits
    )
    process = AgentProcess(name="analyst", config=config)
    await process.start()
    await process.inject(TriggerEvent(trigger_id="t", trigger_type="manual", payload={"task": "Add 1 and 2"}))
    await until(lambda: not process.status()["unfinished_count"])
    await process.stop()
    status = process.status()
    assert (status["state"], status["rebuild_count"], status["custom_tool_count"]) == ("stopped", 1, 1)
    assert (model.requests[0].system, model.requests[0].messages[0].text) == ("Adapt.", "Add 1 and 2")


async def test_a_stream_tells_what_happens_in_order(agent):
    process = await agent(call("create_tool", python_code=ADD), "Done")
    kinds = [type(event).__name__ async for event in process.stream("Go")]
    assert " ".join(kinds) == "Started ToolCalled Checked Checked Checked Changed ToolReturned Text Finished"


async def test_a_conversation_belongs_to_one_user_and_survives_a_restart(agent):
    await (await agent("two")).ask("one", user="first", conversation="c")
    process = await agent(transcript, transcript, transcript)
    assert (await process.ask("three", user="first", conversation="c")).answer == "one two three"
    assert (await process.ask("other", user="second", conversation="c")).answer == "other"
    assert (await process.ask("new", user="first")).answer == "new"


async def test_one_conversation_runs_in_order_across_processes_while_others_go_on(agent):
    release = asyncio.Event()

    async def slow(request):
        await release.wait()
        return "1"

    first, second = await agent(slow, transcript), await agent("free", "2")
    asks = [
        asyncio.create_task(p.ask(t, conversation="c"))
        for p, t in [(first, "a"), (second, "b"), (first, "c")]
    ]
    await until(lambda: first.status()["unfinished_count"] == 3)
    assert (await second.ask("elsewhere")).answer == "free"
    release.set()
    assert [run.answer for run in await asyncio.gather(*asks)] == ["1", "2", "a 1 b 2 c"]


async def test_calls_run_side_by_side_and_their_results_keep_their_order(agent):
    process = await agent([call("nap", seconds=1), call("add", a=1, b=2)], transcript)
    await install(process, NAP, ADD)
    seen = [event async for event in process.stream("Go")]
    assert [event.result.name for event in seen if isinstance(event, events.ToolReturned)] == ["add", "nap"]
    assert seen[-1].run.answer == "Go  slept 1 3"


async def test_a_run_stops_at_the_default_ceiling(agent):
    numbers = iter(range(1000))
    process = await agent(model=ScriptedModel(otherwise=lambda request: call(f"missing_{next(numbers)}")))
    run = await process.ask("Go")
    assert (run.status, run.model_calls) == ("stopped", 50)
    assert "max_llm_turns_per_run" in run.error


async def test_a_run_adds_up_its_usage_and_repeated_call_ids_are_replaced(agent):
    again = Reply(calls=(ToolCall("0", "list_capabilities", ""),) * 2, usage=Usage(10, 2, 0.25))
    process = await agent(again, again, Reply("Done", usage=Usage(1, 1)))
    run = await process.ask("Go")
    assert (run.input_tokens, run.output_tokens, run.dollars, run.tool_calls) == (21, 5, 0.5, 4)
    assert len({m.call_id for m in process.config.model.requests[-1].messages if hasattr(m, "call_id")}) == 4


async def test_a_failed_run_leaves_the_conversation_usable(agent):
    process = await agent(SelfmodError("No luck"), "Fine")
    failed = await process.ask("a", conversation="c")
    assert (failed.status, failed.error) == ("failed", "No luck")
    assert (await process.ask("b", conversation="c")).answer == "Fine"


async def test_cancelling_a_run_answers_its_open_calls(agent):
    process = await agent(call("nap", seconds=25), transcript)
    await install(process, NAP)
    async for event in process.stream("a", conversation="c"):
        if isinstance(event, events.Started):
            run = event.run
        if isinstance(event, events.ToolCalled):
            process.cancel(run.id)
    assert event.run.status == "stopped"
    assert (await process.ask("b", conversation="c")).answer == (
        "a  The run ended before this call finished. "
        "The task above was cancelled. Do not go on with it, unless the next message asks you to. b"
    )


async def test_a_suspended_process_keeps_its_events_for_later(agent):
    process = await agent()
    await process.suspend()
    queued = [await process.inject(TriggerEvent("t", "manual", {"n": n})) for n in (1, 2)]
    await asyncio.sleep(0.05)
    assert (process.status()["state"], process.status()["queue_size"]) == ("suspended", 2)
    await process.stop()
    with pytest.raises(SelfmodError, match="is stopped"):
        await process.ask("Hello?")

    restarted = await agent("first", "second")
    await restarted.suspend()
    await restarted.resume()
    assert [(await finish(restarted, run)).answer for run in queued] == ["first", "second"]


@pytest.mark.parametrize(
    "arguments",
    [
        {"text": " "},
        {"text": "x" * 4_000_001},
        {"text": "x", "user": ""},
        {"text": "x", "conversation": "a\nb"},
    ],
    ids=["empty", "long", "user", "conversation"],
)
async def test_a_bad_request_is_refused_and_not_stored(agent, arguments):
    process = await agent()
    with pytest.raises(ConfigError):
        await process.ask(**arguments)
    assert process.status()["invocation_count"] == 0


async def test_an_endless_tool_does_not_hold_up_another_agent():
    stuck = ScriptedModel(call("create_tool", python_code="def spin():\n    while True: pass", call_with={}))
    other = ScriptedModel(call("create_tool", python_code=ADD, call_with={"a": 1, "b": 2}), last_text)
    async with AgentRuntime() as runtime:
        for name, model in {"stuck": stuck, "other": other}.items():
            await runtime.add_process(name, ProcessConfig(model=model, execution_mode="open"))
        await runtime.get_process("stuck").inject(TriggerEvent("t", "manual", "Spin"))
        await until(lambda: runtime.status()["stuck"]["generation"])
        assert (await runtime.get_process("other").ask("Add")).answer.endswith("3")
        assert runtime.status()["stuck"]["unfinished_count"] == 1


async def test_a_runtime_loads_a_folder_whole_or_not_at_all(tmp_path):
    (tmp_path / "a.agent").write_text("instructions: A")
    (tmp_path / "b.agent").write_text("name: a")
    runtime = AgentRuntime()
    with pytest.raises(ConfigError, match="Two agents are named a"):
        await runtime.load_directory(tmp_path)
    (tmp_path / "b.agent").write_text("name: b")
    assert [process.name for process in await runtime.load_directory(tmp_path)] == ["a", "b"]


async def test_a_queued_run_that_is_cancelled_never_starts(agent):
    process = await agent()
    await process.suspend()
    first, second = [await process.inject(TriggerEvent("t", "manual", task)) for task in ("a", "b")]
    process.cancel(second.id)
    await process.stop()
    restarted = await agent(transcript, transcript)
    await restarted.resume()
    assert [(await finish(restarted, run)).status for run in (first, second)] == ["done", "stopped"]
    assert len(restarted.config.model.requests) == 1


async def test_an_error_with_half_an_emoji_is_stored(agent):
    process = await agent(SelfmodError("bad \ud83d"))
    assert (await process.ask("a")).error == "bad ?"
