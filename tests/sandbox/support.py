"""Shorthand for running a piece of source as a tool, and for watching processes."""

import asyncio
import json
import textwrap
from collections.abc import Callable
from pathlib import Path

from selfmod.sandbox import Code, Outcome, Sandbox, Scope

SCOPE = Scope("agent", "user")


def tool(source: str, **others: str) -> Code:
    """The tool `f`, with the other tools that it may import."""
    sources = {"f": source, **others}
    return Code("f", "f", {name: textwrap.dedent(text).lstrip("\n") for name, text in sources.items()})


PID = tool("import os\ndef f(): return os.getpid()")


async def run(sandbox: Sandbox, source: str | Code, scope: Scope = SCOPE, host=None, **arguments) -> Outcome:
    async with sandbox.worker(scope) as worker:
        return await worker.call(tool(source) if isinstance(source, str) else source, arguments, host)


def value(outcome: Outcome):
    assert outcome.fault is None, outcome.error
    return json.loads(outcome.value)


def state(pid: int) -> str:
    """The kernel's letter for the process, or Z if it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


async def until(condition: Callable[[], object]) -> None:
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


async def dies(pid: int) -> None:
    await until(lambda: state(pid) == "Z")
