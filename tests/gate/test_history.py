import asyncio

import pytest

from selfmod import ConfigError, Refusal, TriggerEvent
from selfmod.testing import FakeClock, call, last_text
from tests.support.agents import ADD, constant, create, finish, install, update


def names(process):
    return [tool.name for tool in process.tools()]


def making(name):
    return call("create_tool", python_code=constant(name, name))


async def test_each_change_is_on_record_after_a_restart_and_can_be_undone_alone(agent):
    clock = FakeClock()
    first = await agent(making("one"), "ok", making("two"), "ok", making("three"), "ok", clock=clock)
    runs, times = [], []
    for background in (False, True, False):
        clock.advance(minutes=5)
        times.append(clock.now())
        event = TriggerEvent("nightly", "cron", {"task": "Go"})
        runs.append(await (finish(first, await first.inject(event)) if background else first.ask("Go")))
    await first.stop()

    process = await agent()
    assert [(g.author, g.time, g.reason, g.run) for g in process.log()] == [
        ("agent", time, f"Create {name}", run.id)
        for time, name, run in zip(times, ["one", "two", "three"], runs, strict=True)
    ]
    assert "+++ b/tools/two.py\n@@ -0,0 +1,2 @@\n+def two():" in process.diff(2)

    undone = await process.revert(2)
    assert (undone.generation, undone.author, undone.paths) == (4, "owner", ("tools/two.py",))
    assert names(process) == ["one", "three"]
    await process.revert(4)
    assert names(process) == ["one", "three", "two"]


async def test_conversations_conflict_only_over_the_same_file(agent):
    both_have_read = asyncio.Barrier(2)

    def together(turn):
        async def wait(request):
            await both_have_read.wait()
            return turn

        return wait

    def changing(value):
        return call("update_tool", tool_name="one", python_code=constant("one", value), reason="Better")

    different = together(making("one")), together(making("two")), last_text, last_text
    process = await agent(*different, together(changing(2)), together(changing(3)), last_text, last_text)
    await asyncio.gather(process.ask("a"), process.ask("b"))
    assert names(process) == ["one", "two"]

    lost, won = sorted(run.answer for run in await asyncio.gather(process.ask("c"), process.ask("d")))
    assert won == "one is ready (generation 3)."
    assert lost.startswith("Refused: conflict: tools/one.py changed in generation 3")
    assert len(process.log()) == 3


async def test_rollback_adds_a_generation_and_keeps_conversations(agent):
    process = await agent(making("one"), "Made", lambda request: request.messages[0].text)
    await process.ask("Remember me", conversation="c")
    await install(process, ADD)
    assert (await process.rollback(1)).generation == 3
    assert names(process) == ["one"]
    await process.rollback()
    assert names(process) == []
    await process.rollback(2)
    assert (await process.call("add", {"a": 1, "b": 2})).text == "3"
    assert (await process.ask("Who?", conversation="c")).answer == "Remember me"


async def test_a_revert_never_drops_a_later_change_or_breaks_another_tool(agent):
    process = await agent()
    await install(process, constant("one", 1))
    await update(process, "one", "LIMIT = 2\n" + constant("one", 1))
    await install(process, "from tools.one import LIMIT\ndef two():\n    return LIMIT")
    with pytest.raises(Refusal, match="last in generation 2"):
        await process.revert(1)
    with pytest.raises(Refusal, match="two imports LIMIT from one"):
        await process.revert(2)
    assert "two imports one" in (await process.call("remove_tool", {"tool_name": "one"})).text
    assert len(process.log()) == 3


@pytest.mark.parametrize("generation", [-1, 1, 10**30])
async def test_a_generation_that_does_not_exist(agent, generation):
    process = await agent()
    for undo in (process.revert, process.rollback):
        with pytest.raises(ConfigError, match="Its newest is 0"):
            await undo(generation)


async def test_max_rebuilds_holds_across_restarts_until_the_owner_rolls_back(agent):
    limits = {"open_mode": {"max_rebuilds": 2}}
    await install(await agent(**limits), constant("one", 1), constant("two", 2))
    process = await agent(**limits)
    await process.revert(2)
    assert "max_rebuilds is 2" in (await create(process, ADD)).text
    await process.rollback(1)
    assert (await create(process, ADD)).ok
    assert process.status()["rebuild_count"] == 1


async def test_max_custom_tools_holds_when_changes_race(agent):
    process = await agent(open_mode={"max_custom_tools": 2})
    results = await asyncio.gather(*(create(process, constant(f"t{n}", n)) for n in range(5)))
    assert sum(result.ok for result in results) == 2
    assert all(result.ok or "max_custom_tools is 2" in result.text for result in results)
    assert (await update(process, names(process)[0], "def run():\n    return 9")).ok
