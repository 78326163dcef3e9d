"""The host's handle on the fork parent."""

import asyncio
import importlib.util
import itertools
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from selfmod.core.errors import SandboxError
from selfmod.sandbox.guest import protocol
from selfmod.sandbox.lost_workers import WorkerLost

GUEST = Path(__file__).with_name("guest")
START_SECONDS = 60
_PATIENCE_SECONDS = 5


class ForkParent:
    """Workers go by number. Only the parent knows their pids, so the host can never signal a reused one."""

    def __init__(self, landlock: bool | None) -> None:
        if os.name != "posix":
            raise SandboxError("The sandbox needs Linux or macOS. On Windows, run selfmod under WSL2.")
        self._loop = asyncio.get_running_loop()
        self._numbers = itertools.count(1)
        self._received = b""
        self._gone = asyncio.Event()
        self._last_words = ""
        self._hello: asyncio.Future[str] = self._loop.create_future()
        self._replies = {0: self._hello}
        self._control, theirs = socket.socketpair()
        self._control.settimeout(_PATIENCE_SECONDS)
        # These flags are isolated mode spelled out: -I itself would ignore the hash seed.
        command = [sys.executable, "-s", "-S", "-P", "-X", "utf8", str(GUEST / "__main__.py")]
        command += [{None: "auto", True: "always", False: "never"}[landlock], *_library_folders()]
        # Some Pythons cannot start without this. The parent drops it before it forks.
        loader = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
        try:
            with theirs:
                self._process = subprocess.Popen(
                    command,
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    env={"PYTHONHASHSEED": "0"} | loader,
                    cwd="/",
                    start_new_session=True,
                )
        except OSError as error:
            self._control.close()
            raise SandboxError(
                f"The sandbox cannot run {sys.executable}: {error}. Check that path."
            ) from error
        self._loop.add_reader(self._control, self._read)

    @property
    def alive(self) -> bool:
        if not self._gone.is_set() and self._process.poll() is not None:
            self._bury()
        return not self._gone.is_set()

    async def mode(self) -> str:
        """Wait until the parent can fork, and return how it confines its workers."""
        if not self._hello.done():
            await asyncio.wait([self._hello], timeout=START_SECONDS)
        if not (self._hello.done() and self._hello.result()):
            died = self._hello.done()
            self._bury()
            if died and not self._last_words:
                raise WorkerLost("its parent process ended as it started")
            raise SandboxError(
                f"The sandbox's parent process did not start: {self._last_words or 'it gave no answer'}. "
                f"Check that {sys.executable} runs with an empty environment."
            )
        return self._hello.result()

    def fork(self, channel: int, output: int) -> int:
        number = next(self._numbers)
        self.order(protocol.FORK, number, (channel, output))
        return number

    def end(self, number: int, order: bytes) -> asyncio.Future[str]:
        """Kill a worker. The future gets its exit status, or an empty string if that is unknown."""
        status = self._replies[number] = self._loop.create_future()
        self.order(order, number)
        if self._gone.is_set():
            self._settle(number, "")
        return status

    def order(self, order: bytes, number: int, fds: Sequence[int] = ()) -> None:
        data = protocol.ORDER.pack(order, number)
        try:
            if fds:
                socket.send_fds(self._control, [data], fds)
            else:
                self._control.sendall(data)
        except OSError:
            self._bury()

    async def close(self) -> None:
        try:
            if self._hello.done() and self.alive:
                # The parent kills and reaps its workers before it exits.
                with suppress(OSError, TimeoutError):
                    self._control.shutdown(socket.SHUT_WR)
                    await asyncio.wait_for(self._gone.wait(), _PATIENCE_SECONDS)
        finally:
            self._bury()

    def _read(self) -> None:
        try:
            data = self._control.recv(4096)
        except OSError:
            data = b""
        if not data:
            self._bury()
        *lines, self._received = (self._received + data).split(b"\n")
        for line in lines:
            number, _, text = line.decode().partition(" ")
            self._settle(int(number), text)

    def _settle(self, number: int, text: str) -> None:
        if (reply := self._replies.pop(number, None)) and not reply.done():
            reply.set_result(text)

    def _bury(self) -> None:
        if self._gone.is_set():
            return
        self._gone.set()
        self._loop.remove_reader(self._control)
        self._control.close()
        self._process.kill()
        self._process.wait()
        assert self._process.stderr is not None
        with self._process.stderr as errors:
            os.set_blocking(errors.fileno(), False)
            self._last_words = (errors.read() or b"").decode(errors="replace").strip()[-500:]
        for number in list(self._replies):
            self._settle(number, "")


def _library_folders() -> list[str]:
    """Where the confinement libraries are installed, found without importing them."""
    folders = []
    for name in ("nono_py", "pyseccomp"):
        if (spec := importlib.util.find_spec(name)) and spec.origin:
            folders.append(str(Path(spec.origin).absolute().parents[bool(spec.submodule_search_locations)]))
    return folders
