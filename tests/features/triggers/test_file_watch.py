import asyncio
import json
import shutil
import sys
from pathlib import Path

import pytest

from selfmod.testing import ScriptedModel, call
from tests.support.agents import declaring, install, until


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def settings(folder, **more):
    events = ["created", "modified", "deleted"]
    trigger = {
        "type": "file_watch",
        "watch_path": str(folder),
        "watch_events": events,
        "watch_debounce_seconds": 0,
    }
    return {
        "model": ScriptedModel(otherwise="Seen"),
        "triggers": [trigger],
        "grants": {"write": [folder]},
    } | more


def reported(process):
    payloads = [json.loads(run.task[run.task.index("{") :]) for run in process.runs()]
    return sorted(f"{each['event']} {Path(each['path']).name}" for p in payloads for each in p["changes"])


def drop(file, text="x"):
    """In one step, so that it makes one event."""
    (draft := file.parents[1] / "draft").write_text(text)
    draft.replace(file)


async def settle(process, folder, name):
    """All that was reported, once a file that is dropped now has been. It is left out itself."""
    drop(folder / name)
    async with asyncio.timeout(15):
        await until(lambda: f"created {name}" in reported(process))
    return [each for each in reported(process) if not each.endswith(".sync")]


async def listening(agent, folder, **more):
    process = await agent(**settings(folder, **more))
    await asyncio.sleep(0.1)
    await settle(process, folder, "first.sync")
    return process


async def test_its_own_writes_do_not_wake_it_and_those_of_others_do(agent, folder):
    def export(path: str):
        Path(path).write_text("x")

    grants = {"write": [folder], "commands": ["cp"]}
    process = await listening(agent, folder, grants=grants, tools=[export])
    busy = """
        import os, shutil, sqlite3, subprocess, time
        def busy():
            os.makedirs("a/b")
            for name in ("a/b/own", "scrap"):
                with open(name, "w") as file:
                    file.write("x")
            os.rename("a", "c")
            shutil.copytree("c", "d")
            os.remove("scrap")
            with sqlite3.connect("own.db") as database:
                database.execute("create table t (x)")
            subprocess.run(["cp", "own.db", "copy.db"], check=True)
            while not os.path.exists("during.sync"):
                time.sleep(0.01)
    """
    await install(process, declaring(busy, write=[folder], commands=["cp"]))
    await install(process, declaring("import shutil\ndef clear():\n    shutil.rmtree('d')", write=[folder]))
    working = asyncio.create_task(process.call("busy"))
    await until(lambda: working.done() or (folder / "copy.db").exists())
    drop(folder / "theirs")
    assert await settle(process, folder, "meanwhile.sync") == ["created theirs"]
    drop(folder / "during.sync")
    results = [
        await working,
        await process.call("clear"),
        await process.call("export", {"path": str(folder / "exported")}),
        await process.call("write_file", {"path": "note", "content": "one"}),
        await process.call("edit_file", {"path": "theirs", "old_text": "x", "new_text": "yy"}),
    ]
    assert all(result.ok for result in results), results
    assert await settle(process, folder, "after.sync") == ["created theirs"]
    drop(folder / "note", "by someone else")
    assert await settle(process, folder, "last.sync") == ["created note", "created theirs"]


async def test_a_file_that_arrives_while_a_function_reads_it_is_reported(agent, folder):
    def upload(path: str):
        drop(Path(path), "the next delivery")

    drop(folder / "orders")
    process = await listening(agent, folder, tools=[upload])
    assert (await process.call("upload", {"path": str(folder / "orders")})).ok
    assert await settle(process, folder, "last.sync") == ["created orders"]


@pytest.mark.parametrize(
    "act", ["os.remove('orders')", "os.rename('orders', 'done')", "Path('orders').write_text('own')"]
)
async def test_a_file_that_arrives_after_a_tools_write_and_before_its_end_is_reported(agent, folder, act):
    source = f"""
        import os, time
        from pathlib import Path
        def consume():
            {act}
            Path("acted").write_text("x")
            while not os.path.exists("go.sync"):
                time.sleep(0.01)
    """
    drop(folder / "orders")
    process = await listening(agent, folder)
    await install(process, declaring(source, write=[folder]))
    working = asyncio.create_task(process.call("consume"))
    await until(lambda: working.done() or (folder / "acted").exists())
    drop(folder / "orders", "the next delivery")
    drop(folder / "go.sync")
    assert (await working).ok
    assert await settle(process, folder, "last.sync") == ["created orders"]


async def test_a_file_that_is_delivered_again_is_created_again(agent, folder):
    drop(folder / "orders")
    trigger = settings(folder)["triggers"][0] | {"watch_events": ["created"]}
    process = await listening(agent, folder, triggers=[trigger])
    drop(folder / "orders", "second")
    assert await settle(process, folder, "next.sync") == ["created orders"]
    (folder / "orders").unlink()
    (folder / "orders").write_text("the third")
    assert await settle(process, folder, "last.sync") == ["created orders"] * 2


async def test_a_watchs_run_wakes_a_later_watch_and_not_an_earlier_one(agent, folder):
    (second := folder.with_name("second")).mkdir()

    def reply(request):
        for name, target in (("order", second / "invoice"), ("invoice", folder / "receipt")):
            if f'/{name}"' in request.messages[-1].text:
                return call("write_file", path=str(target), content="x")
        return "Seen"

    triggers = [settings(each)["triggers"][0] for each in (folder, second)]
    model, grants = ScriptedModel(otherwise=reply), {"write": [folder, second]}
    process = await listening(agent, folder, model=model, triggers=triggers, grants=grants)
    await settle(process, second, "second.sync")
    drop(folder / "order")
    await until(lambda: (folder / "receipt").exists() and all(run.status == "done" for run in process.runs()))
    assert await settle(process, folder, "last.sync") == ["created invoice", "created order"]


async def test_a_write_by_another_process_of_the_agent_does_not_wake_it(agent, folder):
    process = await listening(agent, folder)
    keys = json.dumps(settings(folder, model=None), default=str)
    script = f"""
import asyncio, json
from selfmod import AgentProcess, ProcessConfig
async def main():
    async with AgentProcess("test", ProcessConfig(**json.loads({keys!r}))) as process:
        assert (await process.call("write_file", dict(path="own", content="x"))).ok
asyncio.run(main())
"""
    assert await (await asyncio.create_subprocess_exec(sys.executable, "-c", script)).wait() == 0
    assert await settle(process, folder, "last.sync") == []


async def test_what_changes_while_it_is_down_is_reported_once_and_what_was_there_at_first_never(
    agent, folder
):
    for name in ("same", "changed", "gone"):
        drop(folder / name)
    await (await listening(agent, folder)).stop()
    drop(folder / "new")
    drop(folder / "changed", "longer")
    (folder / "gone").unlink()
    for start in range(2):
        process = await agent(**settings(folder))
        await asyncio.sleep(0.1)
        assert await settle(process, folder, f"{start}.sync") == [
            "created new",
            "deleted gone",
            "modified changed",
        ]
        await process.stop()


async def test_a_file_that_comes_with_a_new_folder_is_reported(agent, folder, monkeypatch):
    monkeypatch.setattr("selfmod.features.triggers.listeners.RETRY_SECONDS", 0.05)
    process = await listening(agent, folder)
    shutil.copytree(folder, other := folder.with_name("other"))
    drop(other / "new")
    folder.rename(folder.with_name("old"))
    other.rename(folder)
    await asyncio.sleep(0.3)
    assert await settle(process, folder, "last.sync") == ["created new"]


@pytest.mark.parametrize("stored", [False, True])
async def test_a_crash_around_an_event_neither_loses_nor_repeats_it(agent, folder, monkeypatch, stored):
    from selfmod.features.triggers.listeners import Listeners

    process, fire, reached = await listening(agent, folder), Listeners._fire, asyncio.Event()

    async def stuck(*arguments):
        if stored:
            await fire(*arguments)
        reached.set()
        await asyncio.Event().wait()

    await process.stop()
    with monkeypatch.context() as patch:
        patch.setattr(Listeners, "_fire", stuck)
        process = await agent(**settings(folder))
        drop(folder / "a")
        await asyncio.wait_for(reached.wait(), 15)
        await process.stop()
    drop(folder / "b")
    assert await settle(await agent(**settings(folder)), folder, "last.sync") == ["created a", "created b"]


async def test_a_folder_past_the_limit_is_taken_up_again_once_it_is_within(
    agent, folder, monkeypatch, caplog
):
    monkeypatch.setattr("selfmod.features.triggers.listeners.RETRY_SECONDS", 0.05)
    await (await listening(agent, folder)).stop()
    monkeypatch.setattr("selfmod.features.triggers.file_watch.MAX_WATCHED_FILES", 2)
    drop(folder / "a")
    drop(folder / "b")
    process = await agent(**settings(folder))
    await until(lambda: "more than 2 files" in caplog.text)
    (folder / "a").unlink()
    await until(lambda: "created b" in reported(process))
    assert reported(process) == ["created b", "created first.sync"]
