import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from selfmod import StoreError
from selfmod.store import Store
from selfmod.store.database import upgrade
from selfmod.store.tables import REVISION, metadata
from tests.support.agents import ADD, install, selfmod


def test_the_migrations_build_the_schema_that_the_code_uses(tmp_path, monkeypatch):
    monkeypatch.setenv("SELFMOD_HOME", str(odd := tmp_path / "a %41?#é"))
    with Store(odd) as store, store.database.write() as connection:
        for table in (*metadata.tables, "memory_index", "alembic_version"):
            connection.exec_driver_sql(f"DROP TABLE {table}")
        upgrade(connection, store)
        context = MigrationContext.configure(
            connection, opts={"include_name": lambda name, *_: "memory_index" not in (name or "")}
        )
        assert context.get_current_revision() == REVISION
        assert compare_metadata(context, metadata) == []


@pytest.mark.sqlite
def test_only_its_user_can_read_the_store(home):
    Store(home).close()
    assert (home.stat().st_mode & 0o077, (home / "selfmod.db").stat().st_mode & 0o077) == (0, 0)


def test_processes_that_start_together_share_one_new_store(home):
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: selfmod("log", "--json"), range(3)))
    assert [(each.stdout, each.stderr) for each in results] == [("[]\n", "")] * 3


@pytest.mark.sqlite
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: b"x" * 9000, lambda data: data[:5000]])
async def test_a_store_that_cannot_be_read_is_never_taken_for_an_empty_one(agent, home, damage):
    process = await agent()
    await install(process, ADD)
    await process.stop()
    file = home / "selfmod.db"
    file.write_bytes(damaged := damage(file.read_bytes()))
    with pytest.raises(StoreError, match="restore it from a backup"):
        await agent()
    assert file.read_bytes() == damaged


def test_a_newer_schema_is_refused(home):
    with Store(home) as store, store.database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StoreError, match="newer selfmod"):
        Store(home)


@pytest.mark.sqlite
def test_a_home_that_cannot_be_made_says_what_to_set(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="SELFMOD_HOME"):
        Store(tmp_path / "file" / "home")


@pytest.mark.sqlite
async def test_a_store_of_the_first_format_opens_whole(agent, home):
    home.mkdir()
    with closing(sqlite3.connect(home / "selfmod.db")) as connection:
        connection.executescript(Path(__file__).with_name("format-0001.sql").read_text())
    process = await agent("Again.")
    assert [each.paths for each in process.log()] == [("tools/add.py",), ("prompts/default/Tone.md",)]
    assert (process.tools()[0].calls, process.unused_tools(1), len(await process.memories.search("dog"))) == (
        1,
        {},
        1,
    )
    assert (await process.approve(process.pending()[0].id)).status == "approved"
    await process.ask("And?", conversation="c")
    assert process.config.model.requests[0].messages[-2].text == "It is 3."
