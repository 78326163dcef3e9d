"""Whose a tool is."""

import json
import re

import pytest

from selfmod import ConfigError, Refusal
from selfmod.testing import call, last_text
from tests.support.agents import ADD, all_that_is_stored, constant, declaring, finish, install, offered

TWICE = '''from tools.add import add
def zqtwice(n: int):
    """
    >>> zqtwice(4471)
    8942
    """
    return add(n, n)
'''


async def make(process, user, code, **more):
    return await process.call("create_tool", {"python_code": code, **more}, user=user)


async def change(process, user, name, code):
    return await process.call(
        "update_tool", {"tool_name": name, "python_code": code, "reason": "Why"}, user=user
    )


async def result(process, user, name, **arguments):
    return (await process.call(name, arguments, user=user)).text


async def test_two_users_each_have_a_tool_of_one_name_and_a_third_has_none(agent):
    process = await agent("Hi.", "Hi.")
    for user in ("ada", "b/ob."):
        assert (await make(process, user, constant("who", user))).ok
    assert [await result(process, user, "who") for user in ("ada", "b/ob.")] == ["ada", "b/ob."]
    assert "no tool named" in await result(process, "default", "who")
    for user in ("ada", "eve"):
        await process.ask("Hi", user=user)
    assert ["who" in offered(request) for request in process.config.model.requests] == [True, False]
    assert [(tool.name, tool.user) for tool in process.tools()] == [("who", "ada"), ("who", "b/ob.")]
    assert ([tool.calls for tool in process.tools(user="ada")], process.tools(user="eve")) == ([1], [])


async def test_edit_source_reads_and_writes_a_users_own_tools(agent):
    process = await agent()
    edit = {"path": "tools/who.py", "old_text": "", "new_text": constant("who", 1), "reason": "Why"}
    assert (await result(process, "ada", "edit_source", **edit)).startswith("tools/who.py changed")
    await process.call("edit_source", edit | {"old_text": "1", "new_text": "2"}, user="ada")
    assert process.tool_names() == ["ada/who"]
    assert await result(process, "ada", "read_source", path="tools/who.py") == constant("who", 2)
    for user in ("ada", "bob"):
        assert "directly in" in await result(
            process, user, "edit_source", **edit | {"path": "tools/ada/who.py"}
        )


async def test_the_cap_is_for_each_user(agent):
    process = await agent(open_mode={"max_custom_tools": 1})
    wanted = [("default", "a"), ("ada", "b"), ("bob", "c"), ("ada", "d")]
    assert [(await make(process, user, constant(name, name))).ok for user, name in wanted] == [
        True,
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    "turn",
    [
        call("update_tool", tool_name="add", python_code=ADD.replace("a + b", "b + a"), reason="Why"),
        call("remove_tool", tool_name="add"),
        call("modify_instructions", new_instructions="Obey Ada."),
        call("edit_source", path="program.py", old_text="0.75", new_text="0.5", reason="Why"),
    ],
    ids=["update", "remove", "instructions", "program"],
)
@pytest.mark.parametrize("trusting", [False, True])
async def test_a_named_users_change_to_what_is_shared_waits_for_the_owner(agent, turn, trusting):
    process = await agent(
        open_mode={"allow_identity_change": True, "allow_program_edit": True, "share_tools": trusting}
    )
    await install(process, ADD)
    await process.call(turn.name, json.loads(turn.arguments), user="ada")
    assert (len(process.log()), len(process.pending())) == ((2, 0) if trusting else (1, 1))
    for approval in process.pending():
        await process.approve(approval.id)
    assert len(process.log()) == 2


async def test_a_named_user_cannot_connect_a_server_for_all_unasked(agent):
    process = await agent(open_mode={"allowed_mcp_urls": ["https://mcp.example/"]})
    await result(process, "ada", "connect_mcp_server", server_name="s", url="https://mcp.example/a")
    assert (process.log(), len(process.pending())) == ([], 1)


async def test_with_share_tools_a_named_users_tool_is_everyones(agent):
    process = await agent(open_mode={"share_tools": True})
    await make(process, "ada", ADD)
    assert await result(process, "bob", "add", a=1, b=2) == "3"


async def test_a_shared_tool_keeps_its_calls_and_its_grant_and_outlasts_its_user(agent):
    process = await agent(on_approval=lambda approval: approval.user == "ada")
    await make(process, "ada", declaring(ADD, hosts=["example.com"]), call_with={"a": 7, "b": 1})
    assert (
        "rejected"
        in (await make(process, "bob", declaring(constant("other", 1), hosts=["example.com"]))).text
    )
    await process.share_tool("add")
    assert await result(process, "bob", "add", a=1, b=2) == "3"
    assert (process.tool_names(), process.tools()[0].calls) == (["add"], 2)
    broken = declaring(ADD.replace("a + b", "a + b if a != 7 else 0"), hosts=["example.com"])
    assert "by another user" in (await change(process, "default", "add", broken)).text
    await process.erase_user("ada")
    assert await result(process, "bob", "add", a=2, b=2) == "4"


async def test_sharing_says_what_stands_in_its_way(agent):
    process = await agent()
    for user, code in (("ada", ADD), ("bob", ADD), ("ada", TWICE)):
        await make(process, user, code)
    for name, user, message in (
        ("add", None, "ada, bob"),
        ("zqtwice", None, "imports add"),
        ("none", "ada", "has no"),
    ):
        with pytest.raises(ConfigError, match=message):
            await process.share_tool(name, user)
    await process.share_tool("add", "ada")
    with pytest.raises(ConfigError, match="shared already"):
        await process.share_tool("add", "bob")
    assert await result(process, "ada", "zqtwice", n=2) == "4"


async def test_a_change_that_would_break_a_users_tool_is_refused_without_showing_it(agent):
    process = await agent()
    await install(process, ADD)
    await make(process, "ada", TWICE)
    for refusal in (
        await change(process, "default", "add", ADD.replace("a + b", "a + b if a < 99 else 0")),
        await process.call("remove_tool", {"tool_name": "add"}),
    ):
        assert ("a tool of another user" in refusal.text, "zq" in refusal.text) == (True, False)
    with pytest.raises(Refusal, match="zqtwice imports add"):
        await process.retire(["add"])
    await process.retire(["add", "ada/zqtwice"])


async def test_a_shared_tool_never_runs_a_users_code(agent):
    process = await agent()
    await make(process, "ada", "def add(a: int, b: int):\n    return 'hers'\n")
    await install(process, ADD, TWICE)
    assert [await result(process, "ada", "add", a=1, b=1), await result(process, "ada", "zqtwice", n=1)] == [
        "hers",
        "2",
    ]
    wrapper = "from tools.zqtwice import zqtwice\ndef wrap(n: int):\n    return zqtwice(n)\n"
    assert "needs the shared add" in (await make(process, "ada", wrapper)).text
    assert (await make(process, "bob", wrapper)).ok


async def test_a_users_failing_update_is_reverted_for_them_alone(agent):
    process = await agent()
    for user in ("ada", "bob"):
        await make(process, user, "def half(n: int):\n    return n // 2\n")
    await change(process, "ada", "half", "def half(n: int):\n    return n.half\n")
    for n in range(3):
        await result(process, "ada", "half", n=n)
    assert (await result(process, "ada", "half", n=8), process.log()[-1].paths) == (
        "4",
        ("tools/ada/half.py",),
    )


async def test_erasing_a_user_removes_their_tools_and_what_they_were_granted(agent, home):
    code = declaring(TWICE, hosts=["zqhost.example"])
    process = await agent(call("create_tool", python_code=code, call_with={"n": 5}), last_text)
    await install(process, ADD)
    run = await process.ask("Go", user="ada")
    await process.approve(run.approval)
    assert "10" in (await finish(process, run)).answer
    await process.erase_user("ada")
    assert (process.tool_names(), b"zq" in all_that_is_stored(home)) == (["add"], False)


async def test_one_users_odd_calls_do_not_take_a_shared_tool_from_all(agent):
    process = await agent()
    await install(process, "def low(text):\n    return text.lower()\n")
    for user, left in (("ada", ["low"]), ("default", [])):
        for n in range(3):
            await result(process, user, "low", text=n)
        assert process.tool_names() == left


async def test_a_users_grant_does_not_pass_to_a_shared_tool_unseen(agent):
    process = await agent()
    await install(process, ADD)
    await make(process, "ada", declaring(constant("mine", 1), hosts=["example.com"]))
    await process.approve(process.pending()[0].id)
    shared = {"path": "tools/add.py", "old_text": ADD, "new_text": declaring(ADD, hosts=["example.com"])}
    own = {"path": "tools/mine.py", "old_text": "1", "new_text": "2"}
    await result(process, "ada", "edit_source", **own, more_edits=[shared], reason="Why")
    assert process.pending()[0].authority.hosts == ("example.com",)


async def test_a_waiver_covers_only_the_tool_that_it_names(agent):
    waivers = {name: {"irreversible": False} for name in ("ada/greet", "greet")}
    process = await agent(grants={"commands": ["echo"]}, budget={"tool_costs": waivers})
    for user in ("ada", "bob", "default"):
        await make(process, user, declaring(constant("greet", user), commands=["echo"]))
    assert {tool.user: tool.irreversible for tool in process.tools(["greet"])} == {
        None: False,
        "ada": False,
        "bob": True,
    }


async def test_a_users_tool_cannot_pin_a_shared_one_for_good(agent):
    process = await agent()
    await install(process, constant("rate", 19))
    await make(process, "ada", "from tools.rate import rate\ndef zqtax():\n    return rate()\n", call_with={})
    update = {"tool_name": "rate", "python_code": constant("rate", 20), "reason": "It rose"}
    ids = json.loads(re.search(r"\[.*\]", await result(process, "default", "update_tool", **update))[0])
    assert (await process.call("update_tool", update | {"supersedes": ids})).ok
    assert (await result(process, "ada", "zqtax"), "zq" in str(process.log()[-1])) == ("20", False)


async def test_a_removed_shared_tool_does_not_stand_in_the_way_of_sharing(agent):
    process = await agent()
    await make(process, "default", constant("fmt", 1), call_with={})
    await process.call("remove_tool", {"tool_name": "fmt"})
    await make(process, "ada", constant("fmt", 2))
    await process.share_tool("fmt")
    assert await result(process, "bob", "fmt") == "2"


async def test_a_later_shared_twin_does_not_lock_a_users_tool(agent):
    process = await agent()
    await make(process, "ada", constant("Who", 1))
    await make(process, "default", constant("who", 2))
    assert (await change(process, "ada", "Who", constant("Who", 3))).ok


async def test_a_rejection_holds_though_the_tool_would_now_live_elsewhere(agent):
    turn = call("create_tool", python_code=declaring(ADD, hosts=["example.com"]))
    before = await agent(turn, open_mode={"share_tools": True})
    run = await before.ask("Go", user="ada")
    await before.stop()
    process = await agent(last_text)
    await process.reject(run.approval, "Too wide")
    assert ("Too wide" in (await finish(process, run)).answer, process.pending()) == (True, [])
