"""Runs a subprocess to its end, within limits on time and output."""

import asyncio
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from selfmod.authority.host_call_payloads import Failure

MAX_OUTPUT_BYTES = 1_000_000


async def run_subprocess(
    argv: Sequence[str], *, cwd: str, env: Mapping[str, str], seconds: float, stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    """Raises `Failure`. What the program leaves running when it exits by itself is left alone."""
    name = Path(argv[0]).name
    stop = asyncio.Event()
    with ExitStack() as stack:
        try:
            out, err = (stack.enter_context(closing(_Pipe(stop.set))) for _ in range(2))
            source = stack.enter_context(tempfile.TemporaryFile())
            source.write(stdin)
            source.seek(0)
            # The pipes are not asyncio's, which would wait for every process that has inherited them.
            process = await asyncio.create_subprocess_exec(
                *argv,
                stdin=source,
                stdout=out.inlet,
                stderr=err.inlet,
                cwd=cwd,
                env=env,
                start_new_session=True,
            )
        except OSError as error:
            raise Failure("start", f"{name} could not be started: {error}.") from None
        ended = asyncio.ensure_future(process.wait())
        ended.add_done_callback(lambda _: stop.set())
        try:
            async with asyncio.timeout(seconds):
                await stop.wait()
        except TimeoutError:
            raise Failure(
                "timeout", f"{name} was stopped after {seconds:g} s, its work unfinished."
            ) from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                await asyncio.wait([ended], timeout=5)  # a program that became root cannot be killed
        out.read()
        err.read()
        if out.full or err.full:
            advice = "Its work may be unfinished. Give it arguments that make it print less."
            raise Failure("size", f"{name} printed over {MAX_OUTPUT_BYTES:,} bytes. {advice}")
        return subprocess.CompletedProcess(argv, ended.result(), bytes(out.data), bytes(err.data))


class _Pipe:
    """Collects what a child writes to `inlet`."""

    def __init__(self, on_full: Callable[[], None]) -> None:
        self.data = bytearray()
        self._on_full = on_full
        self._outlet, self.inlet = os.pipe()
        os.set_blocking(self._outlet, False)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._outlet, self.read)

    @property
    def full(self) -> bool:
        return len(self.data) > MAX_OUTPUT_BYTES

    def read(self) -> None:
        with suppress(BlockingIOError):
            while not self.full:
                self.data += os.read(self._outlet, 1 << 16)  # never empty, as `inlet` is still open here
            self._loop.remove_reader(self._outlet)
            self._on_full()

    def close(self) -> None:
        self._loop.remove_reader(self._outlet)
        os.close(self.inlet)
        with suppress(BlockingIOError):
            if not os.read(self._outlet, 1):
                os.close(self._outlet)
                return
        # A browser that xdg-open left running would die of writing to a closed pipe.
        threading.Thread(target=self._discard, daemon=True).start()

    def _discard(self) -> None:
        os.set_blocking(self._outlet, True)
        while os.read(self._outlet, 1 << 16):
            pass
        os.close(self._outlet)
