import asyncio
import os
import resource

import pytest

from selfmod.testing import ScriptedModel, ToolResult, call, last_text
from tests.support.agents import COMMAND, declaring, install, until
from tests.support.processes import kill, sandbox_workers


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def marked(count, mark):
    return "".join(f"<{mark}{n}>" + "x" * (500_000 // count) for n in range(count))


async def test_edits_of_one_file_all_land_from_one_reply_and_from_several_runs(agent, folder):
    (folder / "big").write_text(marked(48, "old"))

    def turn(request):
        if isinstance(request.messages[-1], ToolResult):
            return "Done"
        first = 6 * int(request.messages[-1].text)
        return [
            call("edit_file", path="big", old_text=f"<old{n}>", new_text=f"<new{n}>")
            for n in range(first, first + 6)
        ]

    model, grants = ScriptedModel(otherwise=turn), {"write": [folder]}
    agents = [await agent(name=name, model=model, grants=grants) for name in "ab"]
    await asyncio.gather(*(agents[n % 2].ask(str(n), user=f"u{n}") for n in range(8)))
    assert (folder / "big").read_text().count("<new") == 48
    assert (folder / "big").read_text() == marked(48, "new")
    assert names_in(folder) == ["big"]


async def test_edits_by_processes_outside_the_sandbox_take_turns_too(folder):
    (folder / "big").write_text(marked(60, "old"))
    script = """
import sys
from selfmod.features.tools.builtin.files import edit_file
print(flush=True), input()
for n in range(int(sys.argv[1]), 60, 2):
    edit_file("big", f"<old{n}>", f"<new{n}>")
"""
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    editors = [
        await asyncio.create_subprocess_exec(COMMAND[0], "-c", script, n, cwd=folder, **pipes) for n in "01"
    ]
    for editor in editors:
        await editor.stdout.readline()
    await asyncio.gather(*(editor.communicate(b"\n") for editor in editors))
    assert (folder / "big").read_text().count("<new") == 60


async def test_a_read_sees_the_write_before_it(agent, folder):
    reply = [call("write_file", path="a", content=text) for text in ("x" * 900_000, "last")]
    process = await agent([*reply, call("read_file", path="a")], last_text, grants={"write": [folder]})
    await process.call("read_file", {"path": "a"})  # Its worker is now the first to be ready.
    assert (await process.ask("Go")).answer == "last"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("write_file", {"content": "x" * 5000}), ("edit_file", {"old_text": "old", "new_text": "x" * 5000})],
)
async def test_a_write_that_finds_no_room_leaves_the_old_file_whole(agent, folder, tool, arguments):
    (folder / "a").write_text("old text")
    process = await agent(grants={"write": [folder]})
    await process.call(tool, arguments | {"path": "."})
    for worker in sandbox_workers(os.getpid()):  # A write past this fails midway, as on a full disk.
        resource.prlimit(worker, resource.RLIMIT_FSIZE, (1000, 1000))
    result = await process.call(tool, arguments | {"path": "a"})
    assert (result.ok, (folder / "a").read_text(), names_in(folder)) == (False, "old text", ["a"])
    assert "is unchanged" in result.text


async def test_modes_and_links_are_kept_and_a_read_only_file_is_not_replaced(agent, folder, tmp_path):
    for name, mode in {"script": 0o775, "private": 0o600, "fixed": 0o444, "../outside": 0o644}.items():
        (folder / name).write_text("old")
        (folder / name).chmod(mode)
    (folder / "link").symlink_to("private")
    (folder / "escape").symlink_to(tmp_path / "outside")
    process = await agent(grants={"write": [folder]})
    names = ("script", "link", "fixed", "escape")
    results = [await process.call("write_file", {"path": name, "content": "new"}) for name in names]
    assert [result.ok for result in results] == [True, True, False, False]
    assert [(folder / name).read_text() for name in names] == ["new", "new", "old", "old"]
    assert [(folder / name).stat().st_mode & 0o777 for name in names[:3]] == [0o775, 0o600, 0o444]
    assert (folder / "link").is_symlink()
    assert names_in(folder) == ["escape", "fixed", "link", "private", "script"]


async def test_a_writer_that_is_killed_leaves_the_old_file_and_no_other(agent, folder):
    (folder / "a").write_text("old")
    process = await agent(grants={"write": [folder]})
    stalling = """
        import os, time
        from tools.write_file import write_file
        def stall():
            os.fsync = lambda descriptor: time.sleep(30)
            write_file("a", "new")
    """
    await install(process, declaring(stalling))
    writing = asyncio.create_task(process.call("stall"))
    await until(lambda: writing.done() or len(names_in(folder)) == 2)
    kill(sandbox_workers(os.getpid()))
    assert (await writing).text.startswith("Outcome unknown")
    assert ((folder / "a").read_text(), names_in(folder)) == ("old", ["a"])
