import asyncio
import json

import pytest

from selfmod import ConfigError, TriggerEvent
from selfmod.core.errors import Rejected
from selfmod.testing import FakeClock, ScriptedModel, call
from tests.support.agents import ADD, all_that_is_stored, finish, selfmod, until


async def fire(process, text):
    return await finish(process, await process.inject(TriggerEvent("hook", "manual", text)))


def tasks(process):
    return {run.task for run in process.runs(1000)}


def picky(request):
    return Rejected("No.") if request.messages[-1].text == "refused" else "Done."


async def test_pruning_keeps_what_is_recent_unfinished_undone_or_learned(agent, home):
    def pay():
        return "paid"

    model = ScriptedModel(call("create_tool", python_code=ADD), "Made.", call("pay"), otherwise=picky)
    budget = {"tool_costs": {"pay": {"irreversible": True}}}
    process = await agent(model=model, clock=(clock := FakeClock()), tools=[pay], budget=budget)
    await process.ask("old secret", user="ada", conversation="gone")
    await process.ask("waiting")
    await process.ask("start of a chat", conversation="goes on")
    for text in ("old event", "refused"):
        await fire(process, text)
    clock.advance(days=40)
    await process.ask("rest of a chat", conversation="goes on")
    await fire(process, "new event")

    assert await process.prune(30) == 2
    assert tasks(process) == {"waiting", "start of a chat", "rest of a chat", "refused", "new event"}
    assert ("ada/add" in process.tool_names(), process.status()["invocation_count"]) == (True, 7)
    assert await process.prune(30, set_aside=True) == 1
    await process.ask("Who am I?", user="ada", conversation="gone")
    assert len(model.requests[-1].messages) == 1
    await process.stop()
    assert b"old secret" not in all_that_is_stored(home)


async def test_pruning_goes_through_many_batches_from_the_command_line(agent):
    process = await agent(budget={"max_runs_per_day": 0})
    for n in range(230):
        await process.ask(f"task {n}")
    pruned = await asyncio.to_thread(selfmod, "prune", "--days", "0", "-a", "test", "--json")
    assert (json.loads(pruned.stdout), process.runs()) == ({"removed": 230}, [])


@pytest.mark.parametrize("days", [-1, float("nan"), 1e9])
async def test_a_number_of_days_that_makes_no_sense_is_refused(agent, days):
    with pytest.raises(ConfigError, match="from 0 to"):
        await (await agent()).prune(days)


@pytest.mark.parametrize("days", [None, 7])
async def test_only_a_retention_setting_removes_runs_and_a_jump_of_the_clock_does_not(agent, days):
    process = await agent("Done.", clock=(clock := FakeClock()), retention_days=days)
    await process.ask("task")
    for jump, kept in ((30, True), (-30, True), (8, True), (1, not days)):
        clock.advance(days=jump)
        await asyncio.sleep(0.05)
        await until(lambda kept=kept: bool(tasks(process)) == kept)
