import json

import pytest

from selfmod import AgentProcess, AgentRuntime, ProcessConfig
from selfmod.core.errors import Unsigned
from selfmod.testing import ScriptedModel, ToolResult, call, last_text
from tests.support.agents import ADD, all_that_is_stored, constant, create, install, offered, selfmod, until

SPAWNS = {"allow_process_spawn": True}


async def spawn(process, name="helper", user="default", **more):
    return await process.call(
        "spawn_process", {"process_name": name, "instructions": "You count.", **more}, user=user
    )


def idle(*processes):
    return not any(process.status()["unfinished_count"] for process in processes)


async def test_a_child_is_spawned_messaged_and_answers_on_its_parent_s_budget(agent):
    def turn(request):
        last = request.messages[-1]
        if isinstance(last, ToolResult):
            return "Sent"
        if "You count." in request.system:
            return call("send_message", to="parent", text="Seven")
        spawning = call("spawn_process", process_name="helper", instructions="You count.")
        return (
            [spawning, call("send_message", to="helper", text="How many?")]
            if last.text == "Go"
            else last.text
        )

    process = await agent(model=ScriptedModel(otherwise=turn), open_mode=SPAWNS, instructions="Be kind.")
    await process.ask("Go", user="u1")
    await until(lambda: len(process.runs()) == 2 and idle(process, *process.children.values()))
    assert (process.runs()[0].answer, process.runs()[0].user) == ("Message from test.helper:\nSeven", "u1")
    assert process.status()["today"]["model_calls"]["used"] == 5
    assert [each["name"] for each in json.loads((await process.call("list_processes", user="u1")).text)] == [
        "helper"
    ]
    assert (await process.call("list_processes", user="u2")).text == "[]"
    assert "How many?" in selfmod("runs", "-a", "test.helper").stdout

    await process.stop()
    process = await agent(open_mode=SPAWNS)
    (child,) = process.children.values()
    await process.rollback()
    await until(lambda: child.state == "stopped")


async def test_a_child_never_has_more_than_its_parent(agent, tmp_path):
    (folder := tmp_path / "data").mkdir()
    limits = SPAWNS | {"allow_tool_creation": False, "max_spawned_processes": 1}
    process = await agent(
        open_mode=limits, grants={"read": [folder]}, prompts={"Rule": "Obey."}, instructions="Be kind."
    )
    assert "allows only these models" in (await spawn(process, model="openai:expensive")).text
    fast = {"trigger_type": "cron", "cron_expression": "* * * * * *"}
    assert "60 seconds" in (await spawn(process, triggers=[fast])).text
    assert (
        "granted folder"
        in (await spawn(process, triggers=[{"type": "file_watch", "watch_path": "/etc"}])).text
    )
    assert (await spawn(process, execution_mode="open")).ok
    assert "max_spawned_processes is 1" in (await spawn(process, "second")).text

    await until(lambda: process.children)
    child = process.children["test.helper"]
    names = {spec.name for spec in await child.offered()}
    assert names - {spec.name for spec in await process.offered()} == set()
    assert not names & {"spawn_process", "create_tool", "write_file"}
    assert all(part in child.prompts.system() for part in ("Be kind.", "You count.", "Obey."))
    assert (await agent()).children == {}


@pytest.mark.parametrize("fan_out", [1, 3])
async def test_messages_cannot_loop_for_ever(fan_out):
    def pester(other):
        def turn(request):
            ended = isinstance(request.messages[-1], ToolResult)
            return (
                last_text(request)
                if ended
                else [call("send_message", to=other, text="Hi") for _ in range(fan_out)]
            )

        return ScriptedModel(otherwise=turn)

    async with AgentRuntime() as runtime:
        a = await runtime.add_process("a", ProcessConfig(model=pester("news"), execution_mode="open"))
        listens = [{"type": "message", "topic": "news"}]
        b = await runtime.add_process(
            "b", ProcessConfig(model=pester("a"), execution_mode="open", triggers=listens)
        )
        await a.ask("Go")
        await until(lambda: idle(a, b))
        requests = a.config.model.requests + b.config.model.requests
        assert len(requests) == (18 if fan_out == 1 else 50)
        assert fan_out > 1 or "8 messages, which is the limit" in a.runs()[0].answer
        assert "agent b" in a.runs()[0].sources


async def test_every_meta_tool_of_open_mode_is_offered_when_permitted(agent):
    everything = {"secrets": {"A": {"value": "long-value"}}, "budget": {}, "mission": {"objective": "x"}}
    process = await agent("Hi", "NOT YET", open_mode=SPAWNS | {"allow_identity_change": True}, **everything)
    await process.pursue("Hi")
    assert process._toolbox.all_meta.keys() - {*offered(process.config.model.requests[0])} == {
        "find_tools",
        "call_tool",
    }


async def test_a_child_that_is_spawned_anew_for_another_user_starts_empty(agent):
    process = await agent(open_mode=SPAWNS | {"max_dynamic_triggers": 1})
    hooks = [{"type": "webhook", "webhook_path": path} for path in "ab"]
    assert "counting your children's" in (await spawn(process, triggers=hooks)).text
    await spawn(process, user="u1", execution_mode="open", triggers=hooks[:1])
    await until(lambda: process.children)
    with pytest.raises(Unsigned):
        process.children["test.helper"].deliver("a", {}, b"", authorized=True)
    await install(process.children["test.helper"], ADD)
    await process.rollback()
    await until(lambda: not process.children)
    await spawn(process, user="u2", execution_mode="open")
    await until(lambda: process.children and not process.children["test.helper"].tools())


async def test_an_erased_users_child_is_stopped_and_its_name_is_free_for_another(agent, home):
    process = await agent(open_mode=SPAWNS)
    for user in ("ada", "bob"):
        await spawn(process, user=user, execution_mode="open")
        await until(lambda: process.children)
        assert (await create(process.children["test.helper"], constant("zqtool", user))).ok
        await process.erase_user(user)
        assert (process.children, b"zqtool" in all_that_is_stored(home)) == ({}, False)


async def test_a_child_that_another_process_has_erased_refuses_changes(agent):
    process = await agent(open_mode=SPAWNS)
    await spawn(process, user="ada", execution_mode="open")
    child = process.child("test.helper")
    await child.start(resume=False)
    owner = AgentProcess.unconfigured("test")
    await owner.erase_user("ada")
    await owner.stop()
    assert "has been erased" in (await create(child, ADD)).text
    await child.stop()


async def test_a_name_that_another_user_holds_is_refused_with_no_path(agent):
    process = await agent(open_mode=SPAWNS)
    await spawn(process, user="ada")
    assert (await spawn(process, user="bob")).text.endswith("Choose another.")
