import asyncio
import sys
from pathlib import Path

import mcp.types as types
from mcp import Client, StdioServerParameters

from selfmod.core.needs import Needs
from selfmod.server.mcp import Offer
from tests.support.agents import constant

DOUBLE = "def double(n: int) -> int:\n    return 2 * n"
OLDER = Path(__file__).parents[1] / "support" / "mcp_older.py"


def command(home, *options):
    return StdioServerParameters(
        command=sys.executable, args=["-m", "selfmod", "mcp", *options], env={"SELFMOD_HOME": str(home)}
    )


async def test_a_current_client_makes_a_tool_and_hears_of_it(home):
    async with asyncio.timeout(60), Client(command(home)) as client:
        assert "create_tool" in client.instructions
        assert not {"spark", "checkpoint"} & {tool.name for tool in (await client.list_tools()).tools}
        async with client.listen(tools_list_changed=True) as changes:
            made = await client.call_tool("create_tool", {"python_code": DOUBLE, "call_with": {"n": 21}})
            assert not made.is_error and made.content[0].text.endswith("42")
            await anext(changes)
        assert "double" in {tool.name for tool in (await client.list_tools()).tools}
        again = await client.call_tool("call_tool", {"tool_name": "double", "arguments": {"n": 4}})
        assert again.content[0].text == "8"


async def test_an_older_client_hears_of_a_change_by_another_process(home, agent):
    changed = asyncio.Event()

    async def heard(message):
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    async with asyncio.timeout(60), Client(command(home), mode="legacy", message_handler=heard) as client:
        assert client.server_capabilities.tools.list_changed
        other = await agent(name="default")
        assert (await other.call("create_tool", {"python_code": DOUBLE})).ok
        await changed.wait()
        assert (await client.call_tool("double", {"n": 2})).content[0].text == "4"


async def test_a_client_has_only_the_tools_of_its_user(home, agent):
    process = await agent(name="default")
    for user, name in (("default", "common"), ("ann", "anns"), ("bob", "bobs")):
        assert (await process.call("create_tool", {"python_code": constant(name, name)}, user=user)).ok
    async with asyncio.timeout(60), Client(command(home, "--user", "ann")) as client:
        listed = {tool.name for tool in (await client.list_tools()).tools}
        assert listed & {"common", "anns", "bobs"} == {"common", "anns"}
        assert (await client.call_tool("call_tool", {"tool_name": "anns"})).content[0].text == "anns"
        assert (await client.call_tool("call_tool", {"tool_name": "bobs"})).is_error
        assert (await client.call_tool("bobs", {})).is_error
        assert "bobs" not in (await client.call_tool("list_capabilities", {})).content[0].text
        await client.call_tool("create_tool", {"python_code": DOUBLE})
    assert [tool.user for tool in process.tools(["double"])] == ["ann"]


async def test_an_irreversible_tool_is_refused_by_every_way_in(agent):
    process = await agent(budget={"tool_costs": {"double": {"irreversible": True}}})
    offer, one = Offer(process, "default"), {"n": 1}
    create = {"python_code": DOUBLE, "call_with": one}
    update = create | {"tool_name": "double", "reason": "Again."}
    for name, arguments in [
        ("create_tool", create),
        ("update_tool", update),
        ("double", one),
        ("call_tool", {"tool_name": "double", "arguments": one}),
    ]:
        text, ok = await offer.call(name, arguments)
        assert not ok and "irreversible: false" in text
    assert not (await offer.call("update_tool", update | {"call_with": '{"n": 1}'}))[1]
    assert not (await offer.call("update_tool", {"arguments": update}))[1]
    assert [tool.calls for tool in process.tools() if tool.name == "double"] == [0]


async def test_a_tool_with_commands_runs_only_if_the_owner_waives_its_mark(agent):
    code = Needs(commands=("true",)).header() + "\n" + DOUBLE
    for name, costs in {"marked": {}, "waived": {"double": {"irreversible": False}}}.items():
        process = await agent(name=name, grants={"commands": ["true"]}, budget={"tool_costs": costs})
        text, ok = await Offer(process, "default").call(
            "create_tool", {"python_code": code, "call_with": {"n": 1}}
        )
        assert text.startswith("double is ready") and ok == (name == "waived")


async def test_a_marked_tool_of_another_server_is_refused(agent):
    process = await agent(
        servers={"old": {"command": sys.executable, "args": [str(OLDER)]}},
        budget={"tool_costs": {"old_pid": {"irreversible": True}}},
    )
    offer = Offer(process, "default")
    assert "is irreversible" in (await offer.call("pid", {}))[0]
    assert (await offer.call("picture", {}))[1]


async def test_bad_calls_are_refused(agent):
    offer = Offer(await agent(), "default")
    for name, arguments in [
        ("spark", {"task": "Go."}),
        ("nothing", {}),
        ("call_tool", {}),
        ("call_tool", {"tool_name": "call_tool"}),
        ("call_tool", {"tool_name": "list_capabilities", "arguments": []}),
    ]:
        assert not (await offer.call(name, arguments))[1]


async def test_a_clients_calls_count_toward_the_days_budget_and_the_owners_do_not(agent):
    for name in ("stop", "pause"):
        process = await agent(name=name, budget={"max_tool_calls_per_day": 2, "on_exceeded": name})
        results = [await Offer(process, "default").call("list_capabilities", {}) for _ in range(3)]
        assert [ok for _, ok in results] == [True, True, False]
        assert "max_tool_calls_per_day" in results[-1][0]
        assert (await process.call("list_capabilities")).ok


async def test_a_client_counts_as_having_read_untrusted_text_unless_it_is_trusted(agent):
    change = {"action": "add", "label": "Tone", "content": "Be brief."}
    process = await agent()
    offer = Offer(process, "default")
    assert not (await offer.call("self_prompt", change))[1]
    assert [item.sources for item in process.pending()] == [("mcp client",)]
    assert (await offer.call("create_tool", {"python_code": DOUBLE}))[1]
    trusting = await agent(name="trusting", trusted=["mcp client"])
    assert (await Offer(trusting, "default").call("self_prompt", change))[1]
