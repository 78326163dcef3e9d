"""What one user wrote into a shared file reaches no other once it is replaced, and goes when they are erased."""

import pytest

from selfmod.testing import call
from tests.support.agents import all_that_is_stored, editing, failing_cases, finish, selfmod

SHARED = {"share_tools": True}


def balance(account, result=1):
    doctest = f'    """Looks up {account}.\n\n    >>> balance("{account}")\n    {result}\n    """\n'
    return f"def balance(account: str):\n{doctest}    return {result}\n"


async def write(process, user, code, name="balance", **more):
    exists = any(tool.name == name for tool in process.tools())
    tool, reason = ("update_tool", {"reason": f"For {user}"}) if exists else ("create_tool", {})
    return await process.call(tool, {"tool_name": name, "python_code": code, **reason, **more}, user=user)


async def remove(process, name="balance", user="bob"):
    assert (await process.call("remove_tool", {"tool_name": name}, user=user)).ok


async def test_a_removed_tool_goes_with_its_user(agent, home):
    process = await agent(open_mode=SHARED)
    assert (await write(process, "ada", balance("zq4471"))).ok
    assert (await write(process, "ada", "def zqname():\n    return 'zqresult'", "zqname")).ok
    await process.call("zqname", user="bob")
    process._toolbox.services.records.tool_vectors.change({"key": b"zqvector"})
    await remove(process)
    await remove(process, "zqname")
    await process.erase_user("ada")
    assert (await write(process, "bob", balance("other", 2))).ok
    assert b"zq" not in all_that_is_stored(home)


@pytest.mark.parametrize("fate", ["removed", "replaced", "restored and replaced", "erased while live"])
async def test_another_user_s_past_doctest_is_enforced_and_not_shown(agent, fate):
    process = await agent(open_mode=SHARED)
    await write(process, "ada", balance("zq4471"))
    if fate == "erased while live":
        await process.erase_user("ada")
    if fate == "restored and replaced":
        await remove(process)
        await process.revert(2)
    if fate == "removed":
        await remove(process)
    else:
        assert (await write(process, "bob", balance("mine"))).ok
    telling = "def balance(account: str):\n    return 1 if account == 'mine' else account\n"
    refused = await write(process, "bob", telling)
    assert ("zq4471" in refused.text, "by another user" in refused.text) == (False, True)
    if fate != "erased while live":
        assert 'balance("zq4471")' in (await write(process, "ada", telling)).text
    assert (await write(process, "bob", telling, supersedes=failing_cases(refused))).ok
    assert "zq4471" not in repr(process.log()[-1])


async def test_code_cannot_carry_a_hidden_doctest_into_one_that_is_shown(agent):
    process = await agent(open_mode=SHARED)
    await write(process, "bob", balance("mine"))
    await write(process, "ada", balance("zq4471"))
    await write(process, "bob", "def balance(account: str):\n    return 1\n")
    spy = "import sys\ndef balance(account: str):\n    sys.argv.append(account)\n    return sys.argv\n"
    refused = await write(process, "bob", spy)
    assert ("'mine'" in refused.text, "zq4471" in refused.text) == (True, False)


async def test_a_history_with_erased_versions_can_still_be_read_undone_and_exported(agent, home, tmp_path):
    total = "from tools.balance import balance\ndef total():\n    return balance('all')\n"
    process = await agent(call("create_tool", python_code=total), "Made.", name="default", open_mode=SHARED)
    await write(process, "ada", balance("zq4471"))
    run = await process.ask("Make total.", user="bob")
    cases = failing_cases(await write(process, "bob", balance("mine", 2)))
    assert (await write(process, "bob", balance("mine", 2), supersedes=cases)).ok
    await process.revert(3)
    await process.revert(4)
    assert (await write(process, "cy", balance("mine", 2) + "# Tidied\n")).ok
    await process.erase_user("ada")

    assert b"zq" not in all_that_is_stored(home)
    assert [len(each.paths) for each in process.log()] == [0, 1, 1, 0, 1, 1, 0]
    assert [bool(process.diff(number)) for number in range(1, 8)] == [
        False,
        True,
        True,
        False,
        False,
        True,
        False,
    ]
    for command in (
        ("show", 1),
        ("evidence", tmp_path / "e", "--run", run.id),
        ("export", tmp_path / "x", "--git"),
    ):
        done = selfmod(*command)
        assert done.returncode == 0, done.stderr
    await process.revert(1)
    await process.revert(6)
    assert (await process.call("total")).text == "2"
    await process.rollback(2)
    assert [tool.name for tool in process.tools()] == ["total"]
    assert not (await process.call("total")).ok
    await process.rollback(6)
    assert (await process.call("total")).text == "2"


async def test_a_live_tool_stays_without_its_user_s_name_and_reasons(agent, home):
    process = await agent(open_mode=SHARED)
    await write(process, "zquser", balance("zq4471"))
    await write(process, "zquser", balance("shared"))
    await process.erase_user("zquser")
    assert b"zq" not in all_that_is_stored(home)
    assert (await process.call("balance", {"account": "any"})).text == "1"


async def test_the_approvals_of_others_stop_quoting_an_erased_version(agent, home):
    process = await agent(open_mode=SHARED)
    await write(process, "ada", balance("zq4471"))
    careful = await agent(approval="always")
    for account in ("rejected", "stale"):
        await write(careful, "bob", balance(account))
    await careful.reject(careful.pending()[0].id)
    await remove(process)
    await write(careful, "bob", balance("fresh"))
    await process.erase_user("ada")
    assert b"zq" not in all_that_is_stored(home)
    (fresh,) = careful.pending()
    assert "Looks up fresh" in fresh.diff
    assert (await careful.approve(fresh.id)).status == "approved"


async def test_a_replaced_program_goes_too_and_a_run_that_used_it_goes_on(agent, home):
    def pausing(request):
        process.pause(process.runs()[0].id)
        return call("list_capabilities")

    edit = editing("COMPACT_AT = 0.75", "COMPACT_AT = 0.75  # zq4471")
    process = await agent(edit, "Edited.", pausing, "Done.", open_mode=SHARED | {"allow_program_edit": True})
    await process.ask("Edit.", user="ada")
    run = await process.ask("Go.", user="bob")
    await process.revert(1)
    await process.erase_user("ada")
    process.pause(run.id, paused=False)
    assert (await finish(process, run)).answer == "Done."
    assert b"zq" not in all_that_is_stored(home)
