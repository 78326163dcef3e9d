"""Runs that wait: for a model that is down, for the budget, for the owner."""

import asyncio
from datetime import timedelta

import pytest

from selfmod import AgentProcess, AgentRuntime, ProcessConfig, TriggerEvent
from selfmod.core.errors import ModelError
from selfmod.store.database import Database
from selfmod.testing import FakeClock, ScriptedModel, call, last_text
from tests.support.agents import finish, selfmod, until
from tests.support.provider import SPECS, Fail
from tests.support.provider.fixtures import hosted

IRREVERSIBLE = {"tool_costs": {"pay": {"irreversible": True}}}


def pay():
    return "paid"


async def queue(process, count, trigger="hook"):
    return [await process.inject(TriggerEvent(trigger, "manual", f"event {n}")) for n in range(count)]


def statuses(process, runs):
    return [process.run(run.id).status for run in runs]


@pytest.mark.parametrize(
    "failure", [Fail(503), Fail(429, quota=True), Fail(401)], ids=["down", "quota", "key"]
)
async def test_events_outlast_an_outage_and_keep_their_order(agent, failure):
    answers = []
    async with hosted(SPECS["chat"], lambda seen: answers.pop(0) if answers else failure, retries=0) as (
        model,
        _,
    ):
        process = await agent(model=model, clock=(clock := FakeClock()), budget={"max_llm_turns_per_run": 3})
        runs = await queue(process, 3)
        for _ in range(8):
            assert (await finish(process, runs[0])).status == "waiting"
            clock.advance(minutes=4)
        waiting = await finish(process, runs[0])
        assert statuses(process, runs) == ["waiting", "queued", "queued"]
        assert (waiting.wait.reason, clock.now() - waiting.wait.since) == ("outage", timedelta(minutes=32))
        answers += ["a", "b", "c"]
        clock.advance(minutes=2)
        await until(lambda: statuses(process, runs) == ["done"] * 3)
        assert [process.run(run.id).answer for run in runs] == ["a", "b", "c"]


async def test_an_event_that_breaks_the_models_server_is_set_aside(agent):
    script = [Fail(500), *[Fail(500), "OK"] * 4, "Fine."]
    async with hosted(SPECS["chat"], script, retries=0) as (model, _):
        process = await agent(model=model, clock=(clock := FakeClock()))
        bad, good = await queue(process, 2)
        while (await finish(process, bad)).status == "waiting":
            clock.advance(minutes=2)
        assert ((await finish(process, good)).answer, process.set_aside()[0].id) == ("Fine.", bad.id)


@pytest.mark.parametrize("limit", ["max_runs_per_day", "max_llm_turns_per_day"])
async def test_events_wait_for_the_next_days_budget(agent, limit):
    process = await agent(
        model=ScriptedModel(otherwise="Done."), clock=(clock := FakeClock()), budget={limit: 2}
    )
    runs = await queue(process, 4)
    waiting = await finish(process, runs[3])
    assert statuses(process, runs) == ["done", "done", "waiting", "queued"]
    assert (waiting.wait.reason, waiting.wait.until) == ("budget", clock.now() + timedelta(days=1))
    assert (await process.ask("Somebody waits for this one")).status == "stopped"
    clock.advance(days=1)
    await until(lambda: statuses(process, runs) == ["done"] * 4)


async def test_events_go_on_when_the_budget_is_raised(agent):
    model = ScriptedModel(otherwise="Done.")
    process = await agent(model=model, budget={"max_runs_per_day": 1})
    runs = await queue(process, 2)
    assert (await finish(process, runs[1])).status == "waiting"
    await process.stop()
    raised = await agent(model=model)
    await until(lambda: statuses(raised, runs) == ["done"] * 2)


async def test_an_event_does_not_wait_for_a_budget_that_never_has_room(agent):
    process = await agent(call("pay"), tools=[pay], budget=IRREVERSIBLE | {"max_irreversible_per_day": 0})
    assert (await finish(process, *await queue(process, 1))).status == "stopped"


async def test_a_wait_that_a_wrong_clock_timed_ends_when_the_clock_is_put_right(agent):
    process = await agent(ModelError("Once."), "Done.", clock=(clock := FakeClock()))
    clock.advance(days=30)
    runs = await queue(process, 1)
    assert (await finish(process, runs[0])).status == "waiting"
    clock.advance(days=-30)
    await until(lambda: statuses(process, runs) == ["done"])


async def test_all_that_was_set_aside_is_retried_in_its_order(agent):
    process = await agent(budget={"max_llm_turns_per_run": 0})
    runs = await queue(process, 3)
    await finish(process, runs[2])
    await process.stop()
    assert (await asyncio.to_thread(selfmod, "retry", "--all", "-a", "test")).returncode == 0
    again = await agent("a", "b", "c")
    assert [(await finish(again, run)).answer for run in runs] == ["a", "b", "c"]
    assert await again.retry_all() == []


async def test_a_suspension_outlasts_a_restart(agent):
    process = await agent()
    await process.suspend()
    runs = await queue(process, 2)
    await process.stop()
    restarted = await agent(model=ScriptedModel(otherwise="Done."))
    assert restarted.status()["state"] == "suspended"
    await until(lambda: restarted.run(runs[0].id).wait)
    asked = asyncio.create_task(restarted.ask("This waits too"))
    await until(lambda: restarted.status()["queue_size"] == 3)
    assert (restarted.run(runs[0].id).wait.reason, restarted.config.model.requests) == ("suspended", [])
    resumed = await asyncio.to_thread(selfmod, "resume", "-a", "test")
    assert "no longer suspended" in resumed.stderr
    assert [(await finish(restarted, runs[1])).status, (await asked).status] == ["done", "done"]


async def test_waiting_runs_are_not_polled(agent, monkeypatch):
    model = ScriptedModel(
        otherwise=lambda request: call("pay") if len(request.messages) == 1 else last_text(request)
    )
    process = await agent(model=model, tools=[pay], budget=IRREVERSIBLE)
    runs = [await process.ask("Pay", user=f"u{n}") for n in range(40)]
    reads, read = [], Database.read
    monkeypatch.setattr(Database, "read", lambda self: reads.append(1) or read(self))
    await asyncio.sleep(1.2)
    assert len(reads) < len(runs)
    await process.approve(runs[7].approval)
    await until(lambda: process.run(runs[7].id).answer == "paid")


async def test_a_runtime_keeps_the_callback_of_a_process():
    config = ProcessConfig(model=ScriptedModel(call("pay"), last_text), tools=[pay], budget=IRREVERSIBLE)
    async with AgentRuntime() as runtime:
        process = await runtime.add(AgentProcess("a", config, on_approval=lambda approval: True))
        assert (await process.ask("Pay")).answer == "paid"
