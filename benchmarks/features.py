"""Times each feature through Python, the command line, HTTP and MCP, at a usual size and at ten times that.

python -m benchmarks.features [python|cli|http|mcp ...]
"""

import asyncio
import inspect
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

from mcp import Client, StdioServerParameters

from benchmarks.seeding import TOOL, Size, seed
from selfmod import AgentProcess, TriggerEvent
from selfmod.evolve import evaluate, export_tree, import_tree
from tests.support.agents import COMMAND, selfmod
from tests.support.provider import SPECS, Provider
from tests.support.served import HOOK, Served, signed, write_manifest

Actions = dict[str, Callable[[int], Any]]
"""Each gets a number that it has not had before."""

OTHER_APIS = {"task on OpenAI's Responses": SPECS["responses"], "task on Anthropic": SPECS["anthropic"]}
_numbers = count(10**6)


@dataclass
class Bench:
    folder: Path
    manifest: Path
    times: dict[str, float]

    async def time(self, actions: Actions, repeats: int = 5) -> None:
        """The first call is left out, since it loads and starts things."""
        for name, action in actions.items():
            seconds = []
            for _ in range(repeats + 1):
                began = time.perf_counter()
                result = action(next(_numbers))
                result = await result if inspect.isawaitable(result) else result
                seconds.append(time.perf_counter() - began)
                failed = getattr(result, "returncode", 0) or getattr(result, "is_error", False)
                assert (
                    not failed and getattr(result, "ok", True) and getattr(result, "status", "") != "failed"
                ), result
            self.times[name] = median(seconds[1:]) * 1000

    def new_tool(self, number: int) -> Path:
        (file := self.folder / f"tool_{number}.py").write_text(TOOL.format(number, number))
        return file


def calls(call: Callable[[str, dict[str, Any]], Any]) -> Actions:
    return {
        "call a tool": lambda n: call("tool_7", {"x": n}),
        "create a tool": lambda n: call("create_tool", {"python_code": TOOL.format(n, n)}),
        "find tools": lambda n: call("find_tools", {"query": f"add {n}"}),
        "store a memory": lambda n: call("store_memory", {"content": f"Fact {n}"}),
        "search memories": lambda n: call("search_memory", {"query": "word1 word20 word300"}),
    }


async def python(bench: Bench) -> None:
    async with AgentProcess.from_manifest(bench.manifest) as agent:
        await bench.time(
            {
                "task": lambda n: agent.ask("Hello"),
                "task in a long conversation": lambda n: agent.ask("Hello", conversation="c0"),
                **calls(agent.call),
                "status": lambda n: agent.status(),
                "list tools": lambda n: agent.tools(),
                "log": lambda n: agent.log(50),
                "show a generation": lambda n: agent.diff(500),
                "list runs": lambda n: agent.runs(),
                "list entries": lambda n: agent.prompts.list(),
                "revert": lambda n: agent.revert(agent.log(1)[0].generation),
                "roll back": lambda n: agent.rollback(agent.log(1)[0].generation - 1),
                "import a tool": lambda n: import_tree(agent, bench.new_tool(n)),
                "export": lambda n: export_tree(agent, bench.folder / f"out{n}"),
                "eval, 20 tasks": lambda n: evaluate(agent, bench.folder / "tasks.csv"),
                "queue an event": lambda n: agent.inject(TriggerEvent("e", "manual", "Hello")),
            }
        )
        for name, spec in OTHER_APIS.items():
            agent.choose_model(spec)
            await bench.time({name: lambda n: agent.ask("Hello")})


async def cli(bench: Bench) -> None:
    commands = {
        "task": lambda n: ["run", "Hello"],
        "task in a long conversation": lambda n: ["run", "Hello", "-c", "c0"],
        "call a tool": lambda n: ["call", "tool_7", f"x={n}"],
        "search memories": lambda n: ["memories", "word1 word20 word300"],
        "status": lambda n: ["status"],
        "list tools": lambda n: ["tools"],
        "log": lambda n: ["log", "-n", 50],
        "show a generation": lambda n: ["show", 500],
        "list runs": lambda n: ["runs"],
        "list entries": lambda n: ["prompts"],
        "roll back": lambda n: ["rollback", 1000],
        "import a tool": lambda n: ["import", bench.new_tool(n)],
        "export": lambda n: ["export", bench.folder / f"out{n}"],
        "eval, 20 tasks": lambda n: ["eval", bench.folder / "tasks.csv"],
        "queue an event": lambda n: ["send", "Hello"],
        **{name: lambda n, spec=spec: ["run", "Hello", "--model", spec] for name, spec in OTHER_APIS.items()},
    }
    await bench.time(
        {name: lambda n, c=c: selfmod(*c(n), "-a", "big") for name, c in commands.items()}, repeats=1
    )


async def http(bench: Bench) -> None:
    with Served(bench.folder, home=bench.folder / "home", log=bench.folder / "log") as served:

        def get(path: str) -> Callable[[int], Any]:
            return lambda n: served.client.get(f"/api/agents{path}")

        def post(path: str, **body: Any) -> Any:
            return served.client.post(f"/api/agents/big{path}", json=body)

        await bench.time(
            {
                "task": lambda n: post("/tasks", task="Hello"),
                "task in a long conversation": lambda n: post("/tasks", task="Hello", conversation="c0"),
                **calls(lambda name, arguments: post(f"/tools/{name}/call", arguments=arguments)),
                "status": get("/big"),
                "list tools": get("/big/tools"),
                "log": get("/big/generations"),
                "show a generation": get("/big/generations/500"),
                "list runs": get("/big/runs"),
                "list entries": get("/big/prompts"),
                "list agents": get(""),
                "roll back": lambda n: post("/rollback", generation=1000),
                "queue an event": lambda n: served.client.post(
                    "/hooks/big/in", content=b"1", headers=signed(b"1", f"{n}")
                ),
            }
        )


async def mcp(bench: Bench) -> None:
    server = StdioServerParameters(
        command=COMMAND[0], args=[*COMMAND[1:], "mcp", "-a", "big"], env=dict(os.environ)
    )
    async with Client(server) as client:

        def by_name(n: int) -> Any:
            return client.call_tool("call_tool", {"tool_name": "tool_7", "arguments": {"x": n}})

        await bench.time(
            calls(client.call_tool) | {"call a tool": by_name, "list tools": lambda n: client.list_tools()}
        )


async def main(interfaces: list[str]) -> None:
    table: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as name, Provider(lambda seen: "Hello") as provider:
            folder = Path(name)
            os.environ |= provider.env | {"SELFMOD_HOME": str(folder / "home")}
            settings = {"open_mode": {"max_custom_tools": 2000}, "library": {"search_by_meaning": False}}
            manifest = write_manifest(
                folder, "big", model=SPECS["chat"], execution_mode="open", triggers=[HOOK], **settings
            )
            for number in range(50 * scale):
                write_manifest(folder, f"idle{number}", model=SPECS["chat"])
            (folder / "tasks.csv").write_text(
                "task,answer\n" + "".join(f"Greet {n},Hello\n" for n in range(20))
            )
            seed(
                folder / "home", "big", manifest, Size(100 * scale, 1000 * scale, 1000 * scale, 5000 * scale)
            )
            (folder / "home" / "selfmod.db").rename(folder / "seeded")
            for interface in interfaces:
                for file in (folder / "home").glob("selfmod.db*"):
                    file.unlink()
                (folder / "home" / "selfmod.db").write_bytes((folder / "seeded").read_bytes())
                await globals()[interface](bench := Bench(folder, manifest, {}))
                for feature, ms in bench.times.items():
                    table[feature][interface].append(f"{ms:,.1f}" if ms < 10 else f"{ms:,.0f}")
    print(f"| ms, usual → ten times | {' | '.join(interfaces)} |\n|{'---|' * (len(interfaces) + 1)}")
    for feature, cells in table.items():
        print(f"| {feature} | {' | '.join(' → '.join(cells[each]) for each in interfaces)} |")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or ["python", "cli", "http", "mcp"]))
