"""Times selfmod, with its defaults, against a scripted server, and Promptise in turn if it is given.

python -m benchmarks.speed [--peer PYTHON]    # the Python of an environment with promptise==1.10.1
"""

import argparse
import asyncio
import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import selfmod
from benchmarks.speed.server import Answer, Exchange, Server

MCP_SERVER = Path(__file__).parents[2] / "tests" / "support" / "mcp_server.py"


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
    async def rig(self, agents: int = 1, history: bool = False, mcp: bool = False) -> AsyncIterator[Rig]:
        server = Server()
        with tempfile.TemporaryDirectory() as folder:
            env = {"OPENAI_BASE_URL": await server.start(), "OPENAI_API_KEY": "none", "SELFMOD_HOME": folder}
            servers = {"test": {"command": sys.executable, "args": [str(MCP_SERVER)]}} if mcp else {}
            arguments = [self.name, str(agents), "keep" if history else "drop", folder, json.dumps(servers)]
            launched = time.perf_counter()
            child = await asyncio.create_subprocess_exec(
                *(self.python, "-P", Path(__file__).with_name("driver.py"), *arguments),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.DEVNULL
                if self.name == "promptise"
                else None,  # It warns for each agent.
                env=os.environ | env | {"LANGSMITH_TRACING": "false"},
                cwd=folder,
            )
            assert child.stdout and child.stdin
            try:
                yield Rig(server, child, launched, json.loads(await child.stdout.readline()))
            finally:
                child.stdin.close()
                await child.wait()


def creating(name: str) -> tuple[str, dict[str, Any]]:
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


async def create(product: Product, mcp: bool) -> float:
    times = []
    async with product.rig(mcp=mcp) as rig:
        for name in (f"tool_{number}" for number in range(9)):
            exchanges = await rig.do(creating(name)) + await rig.do("Done.")
            assert not mcp or "echo" in exchanges[-1].tools
            times.append(
                next(each.arrived for each in exchanges if name in each.tools) - exchanges[0].replied
            )
    return median(times) * 1000


async def model_calls(product: Product) -> float:
    """The same policy for both: call the tool if it is listed, and else make it, with a call if that is offered."""

    def policy(exchange: Exchange) -> Answer:
        if "double gives 42" in (exchange.messages[-1].get("content") or ""):
            return "42"
        if "double" in exchange.tools:
            return "double", {"n": 21}
        if exchange.messages[-1]["role"] == "tool":
            return "The tool is not there yet."
        name, arguments = creating("double")
        return name, arguments | (
            {"call_with": {"n": 21}} if "call_with" in exchange.parameters[name] else {}
        )

    async with product.rig() as rig:
        rig.server.script = policy
        for _ in range(5):
            rig.send("Double 21.")
            if policy(await rig.answer()) == "42":
                return len(rig.server.exchanges)
    raise AssertionError(f"{product.name} never answered.")


def command(*arguments: str) -> float:
    with tempfile.TemporaryDirectory() as home:
        times = []
        for _ in range(8):
            began = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "selfmod", *arguments],
                env=os.environ | {"SELFMOD_HOME": home},
                capture_output=True,
                check=True,
            )
            times.append(time.perf_counter() - began)
    return median(times[1:]) * 1000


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
        "`create_tool` until a request lists the tool, ms": await create(product, mcp=False),
        "the same with an MCP server connected, ms": await create(product, mcp=True),
        "model calls from needing a tool to the answer": await model_calls(product),
        "tool call until the request with its result, ms": await call(product, 0),
        "the same with 200 messages, ms": await call(product, 200),
        "events a second with 50 agents": await events(product),
        "start 200 more agents, ms": started["seconds"] * 1000,
        "memory for each further idle agent, KiB": started["kib"] / 200,
    }


async def main(peer: str | None, rounds: int) -> None:
    compileall.compile_dir(Path(selfmod.__file__).parent, quiet=1)  # As pip did for the peer.
    products = [Product("selfmod", sys.executable), *([Product("promptise", peer)] if peer else [])]
    turns = [[await measure(product) for product in products] for _ in range(rounds)]
    ours, theirs, *_ = [
        {name: median(each[name] for each in got) for name in got[0]} for got in zip(*turns, strict=True)
    ] + [{}]
    print("| measure | selfmod | Promptise | advantage |\n|---|---|---|---|")
    for name, value in ours.items():
        other = theirs.get(name)
        ratio = other and (value / other if "a second" in name else other / value)
        print(f"| {name} | {value:,.1f} | " + (f"{other:,.1f} | {ratio:.1f}x |" if other else " | |"))
    for word in ("--help", "log"):
        print(f"| `selfmod {word}`, ms | {command(word):,.1f} | | |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument(
        "--rounds", type=int, default=3, help="the products take turns, and the median is shown"
    )
    options = parser.parse_args()
    asyncio.run(main(options.peer, options.rounds))
