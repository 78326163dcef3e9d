import asyncio
import json
import subprocess
from contextlib import closing
from datetime import UTC, datetime

import pytest
from sqlalchemy import select

from selfmod import ConfigError, StoreError
from selfmod.core.errors import Moved
from selfmod.core.runs import RunRecord
from selfmod.store import Store
from selfmod.store.copy_to_postgres import copy_home
from selfmod.store.database import fence
from selfmod.store.sqlite import Sqlite
from selfmod.store.tables import metadata
from selfmod.store.temporal_outbox import TemporalOutbox
from selfmod.testing import call, last_text
from tests.support.agents import ADD, entry, finish, selfmod, until

pytestmark = [pytest.mark.cluster, pytest.mark.sqlite]
URL = "SELFMOD_DATABASE_URL"


@pytest.fixture
def url(postgres):
    return postgres.url(postgres.new_database())


def rows(database):
    with database.read() as connection:
        return {
            t.name: sorted(connection.execute(select(t)), key=repr)
            for t in metadata.sorted_tables
            if t.name != "runs"
        }


async def test_a_home_is_copied_whole_and_goes_on(agent, home, url, monkeypatch):
    odd = "a\0b \ufdd00 '%s' é"
    process = await agent(call("create_tool", python_code=ADD, call_with={"a": 1, "b": 2}), odd)
    first = await process.ask(odd, conversation="c")
    await entry(process, "add", "Tone", odd)
    for content in ("The dogs were barking", "Forgotten"):
        await process.call("store_memory", {"content": content})
    await process.memories.forget(2)
    with pytest.raises(ConfigError, match="A process is using"):
        copy_home(home, url)
    await process.suspend()
    queued = process.start_objective("Left over")
    await process.stop()

    monkeypatch.setenv(URL, url)
    assert json.loads(selfmod("copy-home", "--json").stdout)["runs"] == 2
    assert "holds agents already" in selfmod("copy-home").stderr
    with closing(Sqlite(home / "selfmod.db")) as old, Store(home) as new:
        assert rows(new.database) == rows(old)

    process = await agent("Finished.", call("add", a=2, b=2), last_text)
    await process.resume()
    assert (process.run(first.id), (await finish(process, queued)).answer) == (first, "Finished.")
    assert (await process.ask("Again", conversation="c")).answer == "4"
    assert process.config.model.requests[-1].messages[0].text == odd
    assert [each.id for each in await process.memories.search("a dog barks")] == [1]
    assert "memory 3" in (await process.call("store_memory", {"content": "New"})).text


async def test_a_dump_restores(agent, postgres, url, home, monkeypatch):
    monkeypatch.setenv(URL, url)
    process = await agent()
    await process.call("store_memory", {"content": "The dogs were barking"})
    await process.stop()
    dump = subprocess.run([postgres.program("pg_dump"), "-Fc", url], capture_output=True, check=True).stdout
    monkeypatch.setenv(URL, restored := postgres.url(postgres.new_database()))
    subprocess.run([postgres.program("pg_restore"), "-d", restored], input=dump, check=True)
    assert len(await (await agent()).memories.search("dog")) == 1


def test_a_holder_that_has_lost_its_run_can_write_nothing(home, url, monkeypatch):
    monkeypatch.setenv(URL, url)
    with Store(home) as store:
        records, turns, run = (
            store.records("a"),
            TemporalOutbox(store.database),
            RunRecord("r", "u", "c", "Go", datetime.now(UTC)),
        )
        records.runs.add(run, None)

        def claim(attempt):
            return turns.claim("a", ("u", "c"), records.runs.turn("u", "c", run.created_at), attempt, 1)

        old, new = claim(1), claim(2)
        with pytest.raises(Moved):
            claim(1)
        unfenced = fence.set(("r", old))
        with pytest.raises(Moved):
            records.stored_values.change("any", lambda _: 1)
        fence.set(("r", new))
        assert records.stored_values.change("any", lambda value: [value]) == [None]
        fence.reset(unfenced)


async def test_a_run_goes_on_after_a_restart_of_the_database(agent, postgres, url, monkeypatch):
    async def crashes(request):
        await asyncio.to_thread(postgres.stop)
        return "Lost."

    monkeypatch.setenv(URL, url)
    process = await agent(crashes, "Kept.")
    try:
        with pytest.raises(StoreError, match="Cannot use PostgreSQL at"):
            await process.ask("Go")
    finally:
        postgres.start()
    await asyncio.sleep(1)
    await until(lambda: process.runs()[0].answer == "Kept.")


@pytest.mark.parametrize(
    "wrong",
    [
        "postgresql://u:hunter2@127.0.0.1:{port}/none",
        "mysql://u:hunter2@127.0.0.1/x",
        "postgresql://u:a@hunter2@127.0.0.1/x",
    ],
)
def test_a_bad_url_is_refused_without_its_password(url, wrong):
    done = selfmod("log", env={URL: wrong.format(port=url.split(":")[-1].split("/")[0])})
    assert (done.returncode, "hunter2" in done.stderr, "Traceback" in done.stderr) == (1, False, False)
