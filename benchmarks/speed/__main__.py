"""Times selfmod, with its defaults, against a scripted server, and Promptise in turn if it is given.

python -m benchmarks.speed [--peer PYTHON]    # the Python of an environment with promptise==1.10.1
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.speed.server import Answer, Exchange, Server


@dataclass
class Rig:
    server: Server
    child: asyncio.subprocess.Process
    launched: float
    started: dict[str, float]

    def send(self, task: str, agent: int = 0) -> None:
        assert self.child.stdin
        self.child.stdin.write(json.dumps([agent, task]).encode() + b"\n")

    async def answer(self) -> Exchange:
        return await asyncio.wait_for(self.server.answers.get(), 120)

    async def do(self, first: Answer) -> list[Exchange]:
        """One event whose first reply is `first`, and its exchanges."""
        turns, seen = iter([first]), len(self.server.exchanges)
        self.server.script = lambda exchange: next(turns, "Done.")
        self.send("Carry on.")
        await self.answer()
        return self.server.exchanges[seen:]


@dataclass
class Product:
    name: str
    python: str

    @asynccontextmanager
    async def rig(self, agents: int = 1, history: bool = False) -> AsyncIterator[Rig]:
        server = Server()
        with tempfile.TemporaryDirectory() as folder:
            env = {"OPENAI_BASE_URL": await server.start(), "OPENAI_API_KEY": "none", "SELFMOD_HOME": folder}
            arguments = [self.name, str(agents), "keep" if history else "drop", folder]
            launched = time.perf_counter()
            child = await asyncio.create_subprocess_exec(
                *(self.python, "-P", Path(__file__).with_name("driver.py"), *arguments),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                env=os.environ | env | {"LANGSMITH_TRACING": "false"},
                cwd=folder,
            )
            assert child.stdout and child.stdin
            try:
                yield Rig(server, child, launched, json.loads(await child.stdout.readline()))
            finally:
                child.stdin.close()
                await child.wait()


def creating(name: str) -> Answer:
    code = f"def run(**kwargs) -> str:\n    return '{name} gives ' + str(kwargs['n'] * 2)"
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    return "create_tool", {
        "tool_name": name,
        "tool_description": "Doubles.",
        "parameters": schema,
        "python_code": code,
    }


async def launch(product: Product) -> float:
    async with product.rig() as rig:
        return ((await rig.do("Done."))[0].arrived - rig.launched) * 1000


async def create(product: Product) -> float:
    times = []
    async with product.rig() as rig:
        for name in (f"tool_{number}" for number in range(15)):
            exchanges = await rig.do(creating(name)) + await rig.do("Done.")
            times.append(
                next(each.arrived for each in exchanges if name in each.tools) - exchanges[0].replied
            )
    return median(times) * 1000


async def call(product: Product, messages: int) -> float:
    times = []
    async with product.rig(history=bool(messages)) as rig:
        await rig.do(creating("double"))
        for _ in range(messages // 2):
            await rig.do("Noted. " * 20)
        for number in range(21):
            asked, told = await rig.do(("double", {"n": number}))
            assert (
                f"double gives {number * 2}" in told.messages[-1]["content"] and len(told.messages) > messages
            )
            times.append(told.arrived - asked.replied)
    return median(times) * 1000


async def events(product: Product) -> float:
    async with product.rig(agents=50, history=True) as rig:
        for rounds in (1, 10):  # The first round warms up.
            began = time.perf_counter()
            for number in range(50 * rounds):
                rig.send("Say hello.", number % 50)
            for _ in range(50 * rounds):
                await rig.answer()
        return 500 / (time.perf_counter() - began)


async def measure(product: Product) -> dict[str, float]:
    async with product.rig(agents=201) as rig:
        started = rig.started
    return {
        "launch until the first model request, ms": median([await launch(product) for _ in range(5)]),
        "`create_tool` until a request lists the tool, ms": await create(product),
        "tool call until the request with its result, ms": await call(product, 0),
        "the same with 200 messages, ms": await call(product, 200),
        "events a second with 50 agents": await events(product),
        "start 200 more agents, ms": started["seconds"] * 1000,
        "memory for each further idle agent, KiB": started["kib"] / 200,
    }


async def main(peer: str | None) -> None:
    ours = await measure(Product("selfmod", sys.executable))
    theirs = await measure(Product("promptise", peer)) if peer else {}
    print("| measure | selfmod | Promptise | advantage |\n|---|---|---|---|")
    for name, value in ours.items():
        other = theirs.get(name)
        ratio = other and (value / other if "a second" in name else other / value)
        print(f"| {name} | {value:,.1f} | " + (f"{other:,.1f} | {ratio:.1f}x |" if other else " | |"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="PYTHON")
    asyncio.run(main(parser.parse_args().peer))
