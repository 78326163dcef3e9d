"""Another process holds a lock of the store, or keeps a transaction open."""

import asyncio
import json
import sqlite3
import subprocess
from contextlib import ExitStack, closing, contextmanager

import pytest

from selfmod import StoreError
from selfmod.store import Store
from selfmod.testing import call, last_text
from tests.support.agents import selfmod, until
from tests.support.locks import locked, wait_briefly


@contextmanager
def reading(home):
    """Yields a function that ends the transaction, and leaves the connection open."""
    with closing(sqlite3.connect(home / "selfmod.db", isolation_level=None)) as other:
        other.execute("BEGIN")
        other.execute("SELECT * FROM agents").fetchall()
        yield other.rollback


def on_disk(home):
    """Another process reads the files, since closing one here would drop this process's locks on it."""
    return subprocess.run(["cat", *home.glob("selfmod.db*")], capture_output=True, check=True).stdout


async def test_writes_fail_plainly_without_each_waiting_and_reads_go_on(agent, home, monkeypatch):
    wait_briefly(monkeypatch)
    process = await agent("Before.", "After.")
    await process.ask("Go")
    with locked(home):  # If each of these waited, it would let go before the last.
        for _ in range(60):
            with pytest.raises(StoreError, match="Another process holds"):
                await process.ask("Go")
            assert [run.answer for run in process.runs()] == ["Before."]
    assert (await process.ask("Go")).answer == "After."


def test_a_lock_that_is_soon_freed_fails_no_write(home):
    with Store(home) as store, locked(home, seconds=0.3):
        assert store.records("a").stored_values.change("any", lambda _: 1) == 1


@pytest.mark.sqlite
def test_the_next_holder_of_the_lock_is_waited_for_again(home, monkeypatch):
    with Store(home) as store, Store(home) as other:
        stored_values = store.records("a").stored_values
        with monkeypatch.context() as patch, locked(home), pytest.raises(StoreError):
            patch.setattr("selfmod.store.sqlite.LOCK_SECONDS", 0.5)
            stored_values.change("any", lambda _: 1)
        other.records("a").stored_values.change("any", lambda _: 2)
        monkeypatch.setattr("selfmod.store.sqlite.LOCK_SECONDS", 0.5)
        with locked(home, seconds=0.05):
            assert stored_values.change("any", lambda old: old + 1) == 3


@pytest.mark.parametrize("when", ["reply", "result"])
async def test_a_run_keeps_what_it_has_got_and_goes_on_when_the_lock_is_freed(agent, home, monkeypatch, when):
    wait_briefly(monkeypatch)
    holding, reached, paid = ExitStack(), asyncio.Event(), []

    def lock_at(moment):
        if moment == when:
            holding.enter_context(locked(home))
            with pytest.raises(StoreError):
                process.start_objective("Refused")
            reached.set()

    async def pay():
        paid.append(1)
        lock_at("result")
        return "Paid."

    def reply(request):
        lock_at("reply")
        return call("pay")

    process = await agent(reply, last_text, tools=[pay])
    asking = asyncio.create_task(process.ask("Pay"))
    with holding:
        await asyncio.wait_for(reached.wait(), 15)
        await asyncio.sleep(0.2)
        assert not asking.done()
    assert ((await asking).answer, paid, len(process.config.model.requests)) == ("Paid.", [1], 2)


@pytest.mark.sqlite
async def test_erasing_past_a_reader_says_so_and_the_next_command_finishes_it(agent, home):
    process = await agent("Noted.", name="default")
    await process.ask("zqsalary", user="ada")
    await process.stop()
    with reading(home) as end:
        done = selfmod("erase", "ada", "--yes", "--json")
        assert (done.returncode, "not yet gone from the disk" in done.stderr) == (1, True)
        assert json.loads(done.stdout)["remains"]["pending"] and b"zqsalary" in on_disk(home)
        end()
        assert selfmod("log").returncode == 0
        assert b"zqsalary" not in on_disk(home)


@pytest.mark.sqlite
async def test_forgetting_past_a_reader_says_so_and_a_running_agent_finishes_it(agent, home):
    process = await agent()
    for content in ("zqfirst", "zqsecond", "zqthird"):
        await process.call("store_memory", {"content": content})
    with reading(home) as end:
        assert "not yet gone" in (await process.call("forget_memory", {"memory_id": 1})).text
        assert (await process.memories.forget(2)).pending
        end()
        await until(lambda: not any(word in on_disk(home) for word in (b"zqfirst", b"zqsecond")))
        assert await process.memories.forget(3) is None
        assert b"zq" not in on_disk(home)


async def test_an_erasure_says_what_the_database_keeps(agent, request):
    remains = (await (await agent()).erase_user("ada")).remains
    if request.node.get_closest_marker("cluster"):
        assert (remains.pending, "VACUUM FULL" in remains.notice) == (False, True)
    else:
        assert remains is None
