import pytest

from tests.support.agents import ADD, edit, entry, install


async def read(process, path="", user="default", **more):
    return (await process.call("read_source", {"path": path, **more}, user=user)).text


async def test_it_reads_its_own_files_and_the_interface(agent):
    process = await agent(open_mode={"allow_program_edit": True})
    await install(process, ADD)
    await entry(process, "add", "Tone", "Private", user="other")
    assert await read(process) == "agent.py\nprogram.py\ntools/add.py"
    assert await read(process, "tools/add.py", first_line=7) == "    return a + b\n"
    assert "async def dispatch" in await read(process, "agent.py")
    assert len((await read(process, "program.py")).splitlines()) <= 150
    assert await read(process, "prompts/other/Tone.md", user="other") == "Private\n"
    assert "you have no file" in await read(process, "prompts/other/Tone.md")
    assert await read(await agent()) == "tools/add.py"


async def test_a_change_of_two_files_lands_as_one_or_not_at_all(agent):
    process = await agent()
    await install(
        process,
        ADD.replace("def add", "LIMIT = 1\ndef add"),
        "from tools.add import LIMIT\ndef f():\n    return LIMIT",
    )
    assert "f imports LIMIT" in (await edit(process, "LIMIT", "MOST", "tools/add.py")).text
    other = {"path": "tools/f.py", "old_text": "import LIMIT", "new_text": "import MOST as LIMIT"}
    broken = other | {"new_text": "import MOST"}
    assert not (await edit(process, "LIMIT", "MOST", "tools/add.py", more_edits=[broken])).ok
    assert (await edit(process, "LIMIT", "MOST", "tools/add.py", more_edits=[other])).ok
    assert [each.paths for each in process.log()[2:]] == [("tools/add.py", "tools/f.py")]


async def test_it_creates_and_removes_files(agent):
    process = await agent()
    assert (await edit(process, "", ADD, "tools/add.py")).ok
    assert (await process.call("add", {"a": 1, "b": 1})).text == "2"
    assert (await edit(process, ADD, "", "tools/add.py")).ok
    assert process.tools() == []


@pytest.mark.parametrize(
    ("path", "old", "message"),
    [
        (
            "tools/add.py",
            "return a+b",
            'is not in tools/add.py. The nearest lines are:\n6:     """\n7:     return a + b',
        ),
        ("tools/add.py", '"""', "more than once"),
        ("tools/add.py", "", "exists, so old_text must say"),
        ("tools/ad.py", "x", "Did you mean tools/add.py"),
        ("../a.agent", "", "not a place in the tree"),
        ("tools/../x.py", "", "not a place in the tree"),
        ("program.py", "", "allow_program_edit"),
        ("instructions.md", "", "allow_identity_change"),
        ("agent.py", "", "not a place in the tree"),
        ("prompts/other/a.md", "", "not yours"),
        ("prompts/a.md", "", "only the owner"),
        ("prompts/default/Refunds.md", "", "the owner's entry"),
    ],
)
async def test_an_edit_that_cannot_be_made_says_why(agent, path, old, message):
    process = await agent(prompts={"Refunds": "None."})
    await install(process, ADD)
    assert message in (await edit(process, old, "def x(): pass", path)).text
    assert len(process.log()) == 1
