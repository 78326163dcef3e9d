"""A store of format 0003, whose contents are listed at the top of its file."""

import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from alembic import command, config
from sqlalchemy import MetaData, create_engine, func, insert, select

import selfmod.store
from selfmod.testing import FakeClock, ScriptedModel, last_text
from tests.support.agents import finish, until


def pay(amount: int):
    return f"paid {amount}"


def to_postgres(file, url):
    """The same rows, under the schema that the migrations up to 0003 make there."""
    old, new = MetaData(), MetaData()
    target = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with create_engine(f"sqlite:///{file}").connect() as source, target.begin() as connection:
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(Path(selfmod.store.__file__).with_name("migrations")))
        command.upgrade(settings, "0003")
        new.reflect(connection, only=lambda name, _: name not in ("alembic_version", "memory_index"))
        old.reflect(source, only=list(new.tables))
        for table in new.tables.values():
            for row in source.execute(select(old.tables[table.name])).mappings():
                connection.execute(
                    insert(table), {key: value for key, value in row.items() if value is not None}
                )
            if (serial := table.autoincrement_column) is not None:
                sequence = func.pg_get_serial_sequence(table.name, serial.name)
                connection.execute(select(func.setval(sequence, 1000)))
    target.dispose()


@pytest.fixture
def clock(home):
    home.mkdir()
    with closing(sqlite3.connect(home / "selfmod.db")) as connection:
        connection.executescript(Path(__file__).with_name("format-0003.sql").read_text())
    if url := os.environ.get("SELFMOD_DATABASE_URL"):
        to_postgres(home / "selfmod.db", url)
    return FakeClock(datetime(2027, 1, 2, 10, 1, tzinfo=UTC))


async def test_its_runs_wait_as_they_did_and_then_go_on(agent, clock):
    idle = selfmod.AgentProcess("test")
    runs = {run.conversation: run for run in idle.runs(100)}
    assert {name: run.wait.reason for name, run in runs.items() if run.wait} == {
        "approval": "approval",
        "confirmation": "approval",
        "budget": "budget",
        "paused": "paused",
        "trigger:retry": "retry",
    }
    assert idle.status()["invocation_count"] == len(idle.runs(100)) - 1
    assert ([each.label for each in idle.prompts.list()], len(idle.log())) == (["Tone", "Tone"], 5)

    model = ScriptedModel(otherwise=last_text)
    budget = {"tool_costs": {"pay": {"irreversible": True}}}
    process = await agent(
        model=model, clock=clock, tools=[pay], budget=budget, open_mode={"allow_program_edit": True}
    )
    assert (process.status()["program"], (await process.call("add", {"a": 1, "b": 2})).text) == (
        "edited",
        "3",
    )
    for approval in process.pending():
        await process.approve(approval.id)
    process.pause(runs["paused"].id, paused=False)
    clock.advance(minutes=1)
    await until(lambda: not process.status()["unfinished_count"])
    assert {name for name, run in runs.items() if process.run(run.id).status != "done"} == {"rejected"}
    assert "paid" in process.run(runs["confirmation"].id).answer

    await process.ask("Next", user=runs["rejected"].user, conversation="rejected")
    assert runs["rejected"].task not in [message.text for message in model.requests[-1].messages]
    count = len(process.runs(100))
    clock.advance(hours=1)
    await until(lambda: len(process.runs(100)) > count)
    assert "T11:00" in (await finish(process, process.runs()[0])).task


async def test_its_other_agents_stay_suspended_or_get_their_raised_budget(agent, clock):
    assert (await agent(name="held", clock=clock)).state == "suspended"
    frugal = await agent("Done.", name="frugal", clock=clock)
    assert (await finish(frugal, frugal.runs()[0])).answer == "Done."
