"""A worker's life: take a job, do it, answer."""

import _thread
import asyncio
import inspect
import io
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from . import convert, examples, host, steps, tool_usage, writes
from .modules import tools
from .tracebacks import describe

_Message = dict[str, Any]
_groups: dict[str, dict[str, Any]] = {}


def _load(job: _Message) -> _Message:
    _groups.clear()
    tools.select(job["sources"])
    tools.counted = job["counted"]
    try:
        entry = getattr(tools.load(job["name"]), job["entry"], None)
    except BaseException as error:
        return _raised("load", error)
    if not callable(entry):
        return {
            "fault": "load",
            "error": f"tools/{job['name']}.py has no function `{job['entry']}`. Define it.",
        }
    return {}


def _call(job: _Message) -> _Message:
    if failed := _load(job):
        return failed
    entry = getattr(tools.load(job["name"]), job["entry"])
    try:
        args, kwargs = convert.bind(entry, job["arguments"])
    except convert.BadArguments as error:
        return {"fault": "arguments", "error": str(error)}
    tool_usage.take()  # what ran during an import was no part of this call
    return _result_of(lambda: entry(*args, **kwargs), job["output_bytes"]) | {"called": tool_usage.take()}


def _step(job: _Message) -> _Message:
    if failed := _load(job):
        return failed
    step = getattr(tools.load(job["name"]), job["entry"])
    return _result_of(lambda: steps.take(step, job["arguments"]), job["output_bytes"])


def _result_of(action: Callable[[], Any], output_bytes: int) -> _Message:
    try:
        result = action()
        if inspect.isawaitable(result) or inspect.isasyncgen(result):
            result = asyncio.run(convert.settle(result, output_bytes))
        return {"value": convert.to_json(result, output_bytes)}
    except convert.TooLarge as error:
        return {"fault": "output", "error": str(error)}
    except BaseException as error:
        return _raised("memory" if isinstance(error, MemoryError) else "exception", error)


def _example(job: _Message) -> _Message:
    """Follows a `load` job, which forgets the variables of earlier examples."""
    if job["group"] not in _groups:
        _groups[job["group"]] = dict(vars(tools.load(job["name"])))
    got = examples.failure(_groups[job["group"]], job["output_bytes"], **job["example"])
    return {} if got is None else {"fault": "exception", "error": got}


JOBS: dict[str, Callable[[_Message], _Message]] = {
    "load": _load,
    "call": _call,
    "step": _step,
    "example": _example,
}


def _raised(fault: str, error: BaseException) -> _Message:
    return {
        "fault": fault,
        "error": describe(error),
        "raised": [kind.__name__ for kind in type(error).__mro__[:-1]],
        "spent": isinstance(error, MemoryError),
    }


def warm_up() -> None:
    """Run in the fork parent, so that no worker pays for the first use of these paths."""
    tools.install()
    steps.install()
    job = {"name": "_", "entry": "f", "sources": {"_": "def f(x: int): return x"}, "output_bytes": 100}
    _call({**job, "arguments": {"x": 1}, "counted": {}})
    examples.failure({}, 100, "1 / 0", "", "ZeroDivisionError", 0)
    tools.select({})


def forever() -> NoReturn:
    folder, recursion_limit = Path.cwd(), sys.getrecursionlimit()
    output = _open_output()
    host.turn.acquire()
    answer: _Message = {}
    while True:
        host.send(host.encode(answer))
        job = host.receive()
        if output.closed:
            output = _open_output()
        sys.stdin, sys.stdout, sys.stderr = _NoInput(), output, output
        host.turn.release()
        writes.watch(job["watched"])
        answer = JOBS[job["kind"]](job)
        writes.watch([])
        host.turn.acquire()
        answer["job"] = job["job"]
        answer["spent"] = answer.get("spent") or _thread._count() > 0

        # Undo the settings that would most surprise the next job.
        signal.setitimer(signal.ITIMER_REAL, 0)
        sys.setrecursionlimit(recursion_limit)
        if job["kind"] != "example":
            with suppress(OSError):
                os.chdir(folder)
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            output.flush()


class _NoInput(io.StringIO):
    def readline(self, size: int = -1, /) -> NoReturn:  # type: ignore[override]
        raise EOFError("Nobody can type here. Take the value as a parameter instead of calling input().")


def _open_output() -> io.TextIOWrapper:
    # Line by line, so that the host has what was printed before a crash or a hang.
    return open(1, "w", buffering=1, encoding="utf-8", errors="replace", closefd=False)
