"""Tools and shorthands that many tests share."""

import asyncio
import json
import os
import subprocess
import sys
from textwrap import dedent

from selfmod.core.needs import Needs
from selfmod.store import Store
from selfmod.store.tables import metadata
from selfmod.testing import call

ADD = '''def add(a: int, b: int) -> int:
    """Add two numbers.

    >>> add(2, 3)
    5
    """
    return a + b
'''
NAP = "import time\ndef nap(seconds: float):\n    time.sleep(seconds)\n    return f'slept {seconds}'\n"
FETCH = "from urllib.request import urlopen\ndef fetch(url: str):\n    return urlopen(url).read().decode()\n"
COMMAND = [sys.executable, "-m", "selfmod"]


def constant(name, value):
    return f"def {name}():\n    return {value!r}\n"


def declaring(code, **needs):
    """`code` under a header, from lists of hosts, read, write, commands or packages."""
    return Needs.of({kind: [str(item) for item in items] for kind, items in needs.items()}).header() + dedent(
        code
    )


def info(process, name):
    return next(tool for tool in process.tools() if tool.name == name)


def failing_cases(result):
    return json.loads(result.text.rpartition("Failing: ")[2])


async def create(process, code, **arguments):
    return await process.call("create_tool", {"python_code": dedent(code), **arguments})


async def update(process, name, code, reason="A test changes it", **arguments):
    arguments = {"tool_name": name, "python_code": dedent(code), "reason": reason, **arguments}
    return await process.call("update_tool", arguments)


async def entry(process, action, label="", content="", user="default"):
    return await process.call(
        "self_prompt", {"action": action, "label": label, "content": content}, user=user
    )


async def install(process, *codes):
    for code in codes:
        result = await create(process, code)
        assert result.ok, result.text


async def finish(process, run):
    return [event async for event in process.follow(run)][-1].run


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def offered(request):
    return [tool.name for tool in request.tools]


def selfmod(*arguments, env=None, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        **options,
    )


def editing(old, new, path="program.py", **more):
    return call("edit_source", path=path, old_text=old, new_text=new, reason="A test edits it", **more)


async def edit(process, old, new, path="program.py", **more):
    return await process.call("edit_source", json.loads(editing(old, new, path, **more).arguments))


def all_that_is_stored(home):
    """The bytes of the SQLite files, or each row of the PostgreSQL database."""
    if not os.environ.get("SELFMOD_DATABASE_URL"):
        return b"".join(file.read_bytes() for file in home.glob("selfmod.db*"))
    with Store(home) as store, store.database.read() as connection:
        tables = [*metadata.tables, "memory_index"]
        return repr(
            [connection.exec_driver_sql(f"SELECT t::text FROM {name} t").all() for name in tables]
        ).encode()
