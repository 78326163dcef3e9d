"""What the Python API guarantees to the ways in: typed errors, the queue limit, the answer's text and the records."""

import asyncio

import pytest

from selfmod import AgentProcess, AgentRecords, AgentRuntime, Busy, ConfigError, NotFound, Run, WrongState
from selfmod.events import Finished, Retrying, Started, Text
from selfmod.runtime.streams import events_of_run
from tests.support.agents import constant, finish, install


async def test_errors_tell_what_is_missing_from_what_is_in_the_wrong_state(agent):
    process = await agent("Hello.")
    done = await process.ask("Hi")
    for lookup in (process.run, process.retry, process.pause, process.cancel, process.records.approval):
        with pytest.raises(NotFound):
            lookup("nothing")
    for order in (process.retry, process.pause):
        with pytest.raises(WrongState):
            order(done.id)


async def test_only_a_bounded_task_is_refused_by_a_full_queue(agent):
    process = await agent("One.", "Two.", max_queue=1)
    first = process.start_objective("First", bounded=True)
    with pytest.raises(Busy):
        await anext(process.stream("Refused", bounded=True))
    second = process.start_objective("Second")
    assert process.records.unfinished_ids(kind="objective") == [first.id, second.id]
    assert [run.task for run in process.records.runs()] == ["Second", "First"]


async def test_following_an_ended_run_gives_its_answer_once(agent):
    process = await agent("Hello.")
    done = await process.ask("Hi")
    assert [event async for event in process.follow(done)] == [Started(done), Text("Hello."), Finished(done)]


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("streamed", "lossy", "added"),
    [
        ([Text("It is "), Text("42.")], False, []),
        ([Text("It is ")], False, [Text("42.")]),
        ([Text("It is 42."), Retrying("Cut")], False, [Text("It is 42.")]),
        ([Text("Draft")], False, [Text("\n\nIt is 42.")]),
        ([Text("is")], True, [Retrying("Part of the reply was missed."), Text("It is 42.")]),
        ([Text("42.")], False, [Retrying("Part of the reply was missed."), Text("It is 42.")]),
    ],
)
async def test_the_text_of_a_stream_ends_as_the_answer(streamed, lossy, added):
    end = Finished(Run("id", "user", "chat", "task", None, "done", "It is 42."))
    events = events_of_run(lambda watcher: [watcher(each) for each in (*streamed, end)], lossy)
    assert [event async for event in events] == [*streamed, *added, end]


async def test_records_are_read_by_name_with_no_process(agent):
    process = await agent("Hello.")
    await install(process, constant("one", 1), constant("two", 2), constant("three", 3))
    done = await process.ask("Hi", user="ann", conversation="talk")
    await process.stop()
    records = AgentRecords("test")
    assert records.conversations("ann") == records.conversation("talk", "ann") == [done]
    assert (records.users(), type(records.run(done.id))) == (["ann"], Run)
    assert [each.generation for each in records.log(1, upto=2)] == [2]
    assert records.spending(done.created_at.date())["model_calls"] == 1


@pytest.mark.sqlite
async def test_arguments_outrank_the_environments_database_and_scheduler(home, monkeypatch):
    monkeypatch.setenv("SELFMOD_DATABASE_URL", "not a URL")
    monkeypatch.setenv("SELFMOD_TEMPORAL", "not an address")
    assert AgentProcess("a").uses_workers
    assert not AgentProcess("a", scheduler="local").uses_workers
    assert not AgentProcess("a", home=home / "other").uses_workers
    with pytest.raises(ConfigError, match="must name the database"):
        AgentRuntime(database="sqlite", scheduler="not an address")
    async with AgentRuntime(database="sqlite") as runtime:
        await runtime.add_process("a", None)
        assert runtime.records.agents() == {"a": None}
    assert (home / "selfmod.db").exists()
    monkeypatch.delenv("SELFMOD_DATABASE_URL")
    assert AgentProcess("a", database="postgresql:///a").uses_workers
    assert not AgentProcess.unconfigured("a", scheduler="local").uses_workers


async def test_following_a_run_that_has_ended_meanwhile_tells_nobody_else(agent):
    process = await agent("One.", "Two.")
    stream = process.stream("Hi")
    stale, *_ = [event.run async for event in stream if isinstance(event, Started)]
    events = process.events()
    first = asyncio.ensure_future(anext(events))
    await asyncio.sleep(0)
    assert (await finish(process, stale)).answer == "One."
    later = await process.ask("Again")
    assert (await first)[0].id == later.id
    await events.aclose()
