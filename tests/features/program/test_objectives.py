import asyncio
from itertools import count

import pytest

from selfmod import ConfigError
from selfmod.testing import ScriptedModel, ToolResult, call, last_text
from tests.support.agents import editing, finish, offered, selfmod, until


async def test_an_objective_goes_on_while_its_turns_leave_a_checkpoint(agent):
    turns = call("checkpoint", next="Part two"), "Part one is done", editing("0.75", "0.8"), last_text, "Hi"
    process = await agent(*turns, open_mode={"allow_program_edit": True})
    run = await process.pursue("Do both parts")
    assert last_text(process.config.model.requests[2]) == "Objective: Do both parts\nNext: Part two\nGo on."
    assert run.answer.endswith("Objective: Do both parts\nNext: Part two\nGo on from where you were.")
    assert (run.status, run.continuations) == ("done", 2)
    await process.ask("Hello")
    assert "checkpoint" not in offered(process.config.model.requests[-1])


def endless():
    numbers = count()

    async def turn(request):
        await asyncio.sleep(0.02)
        ended = isinstance(request.messages[-1], ToolResult)
        return "More to do" if ended else call("checkpoint", next=f"Part {next(numbers)}")

    return ScriptedModel(otherwise=turn)


async def test_a_pause_and_the_count_of_continuations_hold_across_a_restart(agent):
    first = await agent(model=endless(), open_mode={"max_continuations": 3})
    run = first.start_objective("Go")
    await until(lambda: len(first.config.model.requests) >= 3)
    first.pause(run.id)
    paused = await finish(first, run)
    assert (paused.status, paused.error) == ("waiting", "The run is paused.")
    await first.stop()

    process = await agent(model=endless(), open_mode={"max_continuations": 3})
    assert ((await finish(process, run)).status, process.config.model.requests) == ("waiting", [])
    process.pause(run.id, paused=False)
    run = await finish(process, run)
    assert (run.status, run.continuations, run.model_calls) == ("stopped", 3, 8)
    assert "max_continuations" in run.error
    with pytest.raises(ConfigError, match="no unfinished run"):
        process.pause(run.id)


async def test_another_process_pauses_resumes_and_stops_it(agent):
    limits = {"open_mode": {"max_continuations": 10**6}, "budget": {"max_llm_turns_per_run": 10**6}}
    process = await agent(model=endless(), name="default", **limits)
    process.start_objective("Go")
    for command, status in [("pause", "waiting"), ("resume", "running"), ("stop", "stopped")]:
        assert (await asyncio.to_thread(selfmod, command)).returncode == 0
        await until(lambda status=status: process.runs()[0].status == status)


async def test_a_chosen_model_is_kept_as_typed_until_the_configured_one_changes(agent):
    (await agent(model="openai:a")).choose_model("anthropic/claude-haiku-4-5:high")
    assert (await agent(model="openai:a", models=["ollama:b"])).models() == [
        "anthropic/claude-haiku-4-5:high",
        "ollama:b",
    ]
    assert (await agent(model="openai:c")).status()["model"] == "openai:c"
