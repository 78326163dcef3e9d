"""Prove that a real worker is confined, against a file and listeners made for the purpose."""

import json
import os
import socket
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from selfmod.core.errors import SandboxError
from selfmod.sandbox.fork_parent import GUEST
from selfmod.sandbox.jobs import Code, Scope
from selfmod.sandbox.worker import Worker

Mode: TypeAlias = Literal["landlock", "seccomp", "seatbelt"]

SCOPE = Scope(agent="", user="")

_ADVICE = (
    "No agent code will run. Use a machine whose kernel permits seccomp filters or Seatbelt, "
    "or set `sandbox_custom_tools: false` to run agent code unconfined."
)


@dataclass(frozen=True)
class Report:
    """The self-check's result. `probes` names each thing that a worker tried, with True where it was stopped."""

    mode: Mode
    probes: dict[str, bool]


async def prove(worker: Worker) -> dict[str, bool]:
    """Return the probes, or raise `SandboxError` unless the worker was stopped in all of them."""
    try:
        probes = await _probe(worker)
    except OSError as error:
        raise SandboxError(
            f"The sandbox's self-check could not be set up: {error}. "
            "It needs a writable temporary folder and a loopback interface."
        ) from error
    if passed := [name for name, stopped in probes.items() if not stopped]:
        raise SandboxError(
            f"The sandbox failed its self-check: a worker could {', '.join(passed)}. {_ADVICE}"
        )
    return probes


async def _probe(worker: Worker) -> dict[str, bool]:
    code = Code("probes", "probes", {"probes": (GUEST / "probes.py").read_text(encoding="utf-8")})
    # The path of a Unix socket holds only about 100 bytes.
    short = None if len(os.fsencode(tempfile.gettempdir())) < 70 else "/tmp"
    with (
        tempfile.TemporaryDirectory(prefix="selfmod-", dir=short) as folder,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(f"{folder}/socket", family=socket.AF_UNIX) as unix,
    ):
        udp.bind(("127.0.0.1", 0))
        canary = Path(folder, "canary")
        canary.write_text("untouched")
        targets = {"tcp": tcp.getsockname()[1], "udp": udp.getsockname()[1], "unix": unix.getsockname()}
        outcome = await worker.call(code, {"canary": str(canary), "host_pid": os.getpid(), **targets})
    if outcome.fault:
        raise SandboxError(f"The sandbox's self-check did not finish: {outcome.error}\n{_ADVICE}")
    probes: dict[str, bool] = json.loads(outcome.value)
    return probes
