"""How soon an edited program runs, and what it adds to a step. The model is scripted, and takes no time.

python benchmarks/reload.py
"""

import asyncio
import os
from itertools import pairwise
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from selfmod import AgentProcess, ProcessConfig
from selfmod.testing import Request, ScriptedModel, ToolCall, call

RELOADS = 20
ROUNDS = 40
STEPS = 4
ASKING = "await agent.ask(system=agent.system_prompt, tools=tools, model=model)\n    except"


def editing(old: str, new: str) -> ToolCall:
    return call("edit_source", path="program.py", old_text=old, new_text=new, reason="A benchmark")


async def started(name: str, model: ScriptedModel) -> AgentProcess:
    settings = {"model": model, "execution_mode": "open", "open_mode": {"allow_program_edit": True}}
    process = AgentProcess(name, ProcessConfig.model_validate(settings))
    await process.start()
    return process


async def reload_seconds(number: int) -> float:
    """From the reply that edits a new agent to the first request of its new program."""
    times = []

    def edit(_: Request) -> ToolCall:
        times.append(perf_counter())
        return editing(ASKING, ASKING.replace("system_prompt", f"system_prompt + 'Edition {number}'"))

    def answer(request: Request) -> str:
        times.append(perf_counter())
        assert request.system.endswith(f"Edition {number}"), request.messages[-1].text
        return "Done"

    process = await started(f"reload{number}", ScriptedModel("Ready", edit, answer))
    try:
        await process.ask("Are you ready?")
        run = await process.ask("Edit yourself")
        assert run.status == "done", run.error
    finally:
        await process.stop()
    return times[1] - times[0]


async def step_seconds(process: AgentProcess, model: ScriptedModel, name: str, messages: int) -> list[float]:
    """From one request to the next, with one cheap call between, from about `messages` messages on."""
    times = []

    def turn(request: Request) -> ToolCall | str:
        assert len(request.messages) >= messages - 1
        times.append(perf_counter())
        return (
            call("read_source", path="agent.py", first_line=1000 + len(times))
            if len(times) <= STEPS
            else "Done"
        )

    for number in range(messages // 2 - 1):
        model.turns = ["Noted"]
        await process.ask(f"Remark {number}", conversation=name)
    model.turns = [turn] * (STEPS + 1)
    run = await process.ask("Go", conversation=name)
    assert run.status == "done", run.error
    return [later - earlier for earlier, later in pairwise(times)]


async def main() -> None:
    reloads = [await reload_seconds(number) * 1000 for number in range(RELOADS)]
    print(f"edit to next request: {median(reloads):.0f} ms, slowest {max(reloads):.0f} (target 250)")

    for messages, rounds in ((2, ROUNDS), (200, ROUNDS // 5)):
        models = {"shipped": ScriptedModel(), "sandboxed": ScriptedModel(editing("0.75", "0.8"), "Done")}
        agents = {kind: await started(f"{kind}{messages}", model) for kind, model in models.items()}
        samples: dict[str, list[float]] = {kind: [] for kind in agents}
        try:
            await agents["sandboxed"].ask("Edit yourself")
            for number in range(rounds):
                for kind in sorted(agents, reverse=bool(number % 2)):
                    samples[kind] += await step_seconds(agents[kind], models[kind], f"c{number}", messages)
            assert [each.author for each in agents["sandboxed"].log()] == ["agent"]
        finally:
            for process in agents.values():
                await process.stop()
        shipped, sandboxed = (median(each) * 1000 for each in samples.values())
        print(
            f"step at {messages} messages: shipped {shipped:.2f} ms, sandboxed {sandboxed:.2f} ms, "
            f"added {sandboxed - shipped:.2f} ms (target 1)"
        )


if __name__ == "__main__":
    with TemporaryDirectory() as home:
        os.environ["SELFMOD_HOME"] = home
        asyncio.run(main())
