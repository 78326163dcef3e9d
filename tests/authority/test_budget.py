import asyncio
import json
from itertools import count, cycle

import pytest

from selfmod import ConfigError
from selfmod.testing import FakeClock, Reply, ScriptedModel, Usage, call, last_text
from tests.support.agents import finish, install


def busy():
    numbers = count()
    return ScriptedModel(
        otherwise=lambda _: Reply(calls=(call("act", n=next(numbers)),), usage=Usage(70, 30, 0.5))
    )


@pytest.mark.parametrize("period", ["run", "day"])
@pytest.mark.parametrize(
    ("setting", "limit"),
    [("llm_turns", 3), ("tool_calls", 3), ("irreversible", 3), ("tokens", 300), ("cost", 1.5)],
)
async def test_each_ceiling_stops_a_run(agent, period, setting, limit):
    done = []

    def act(n: int):
        done.append(n)

    key = f"max_{setting}_per_{period}"
    budget = {key: limit, "tool_costs": {"act": {"irreversible": True}}}
    process = await agent(model=busy(), tools=[act], budget=budget, on_approval=lambda approval: True)
    run = await process.ask("Go")
    assert (run.status, done) == ("stopped", [0, 1, 2])
    assert f"budget.{key}" in run.error


async def test_no_rollback_or_restart_resets_the_day(agent):
    settings = {
        "clock": FakeClock(),
        "budget": {"max_runs_per_day": 2},
        "model": ScriptedModel(otherwise="Hi"),
    }
    process = await agent(**settings)
    runs = await asyncio.gather(*(process.ask("Hi") for _ in range(4)))
    assert sorted(run.status for run in runs) == ["done", "done", "stopped", "stopped"]
    await process.rollback()
    await process.stop()
    process = await agent(**settings)
    assert (await process.ask("Hi")).status == "stopped"
    settings["clock"].advance(days=1)
    assert (await process.ask("Hi")).status == "done"


async def test_a_paused_run_keeps_its_count_and_goes_on_when_there_is_room(agent):
    first = await agent(model=busy(), budget={"max_llm_turns_per_run": 2, "on_exceeded": "pause"})
    run = await first.ask("Go")
    assert (run.status, run.model_calls) == ("waiting", 2)
    await first.stop()
    run = await finish(await agent(model=busy(), budget={"max_llm_turns_per_run": 5}), run)
    assert (run.status, run.model_calls) == ("stopped", 5)


async def test_a_run_that_goes_round_in_circles_is_stopped(agent):
    names = cycle(["ping", "pong"])
    process = await agent(model=ScriptedModel(otherwise=lambda _: call(next(names))))
    for _ in range(2):
        run = await process.ask("Go", conversation="c")
        assert (run.status, run.model_calls) == ("stopped", 9)
        assert "repeats itself" in run.error


async def test_check_budget(agent):
    asking = Reply(calls=(call("check_budget"),), usage=Usage(7, 3, 0.25))
    process = await agent(asking, last_text, budget={"max_cost_per_day": 2})
    report = json.loads((await process.ask("Go")).answer)
    assert report["day"]["dollars"] == {"used": 0.25, "limit": 2}
    assert report["run"]["tokens"]["used"] == 10
    assert "not available" in (await (await agent()).call("check_budget")).text


async def test_a_wrapper_hides_neither_the_mark_nor_the_count(agent):
    sent = []

    def invoice():
        sent.append(1)

    marks = {"invoice": {"irreversible": True}, "many": {"irreversible": False}}
    budget = {"tool_costs": marks, "max_irreversible_per_run": 2, "max_tool_calls_per_day": 1}
    process = await agent(call("many"), last_text, tools=[invoice], budget=budget)
    await install(
        process, "from tools.invoice import invoice\ndef many():\n    [invoice() for _ in range(9)]"
    )
    run = await process.ask("Go")
    await process.approve(run.approval)
    assert "max_irreversible_per_run" in (await finish(process, run)).answer
    assert len(sent) == 2
    with pytest.raises(ConfigError, match="Did you mean invoice"):
        await agent(tools=[invoice], budget={"tool_costs": {"invoce": {"irreversible": True}}})
