"""The host's handle on one worker process: its channel, what it prints, and how it ends."""

import asyncio
import json
import os
import select
import signal
import socket
from collections.abc import Mapping
from contextlib import suppress

from selfmod.core.errors import Refusal, SandboxError
from selfmod.core.messages import Json
from selfmod.sandbox import worker_messages
from selfmod.sandbox.fork_parent import START_SECONDS, ForkParent
from selfmod.sandbox.guest import protocol
from selfmod.sandbox.jobs import Fault, Scope
from selfmod.sandbox.lost_workers import WorkerLost

_PRINTED_BYTES = 8_000  # kept from each end of what a job prints
_PAUSE_AFTER_SECONDS = 0.05
_STALL_SECONDS = 5


class Fatal(Exception):
    """The job cannot go on, and its process must end."""

    def __init__(self, fault: Fault, error: str) -> None:
        self.fault: Fault = fault
        self.error = error

    @classmethod
    def garbled(cls, what: object) -> "Fatal":
        return cls(
            "crash",
            f"The worker sent the host an invalid message ({str(what)[:200]}). "
            "Do not write to descriptors that the code did not open.",
        )


def setup_of(scope: Scope) -> bytes:
    """The part of a scope that is fixed when a process starts."""
    fields = ("read", "write", "packages", "confined", "memory_mb")
    return json.dumps({name: getattr(scope, name) for name in fields}).encode()


class Process:
    """Forked when made, so that a spare confines itself while the host does other things."""

    def __init__(self, parent: ForkParent, scope: Scope) -> None:
        self.scope = scope
        self.sources: dict[str, str] = {}
        self.loaded: dict[str, dict[str, str]] = {}
        self.jobs = 0
        self.spent = False
        self._parent = parent
        self._loop = asyncio.get_running_loop()
        self._reader = asyncio.StreamReader(limit=1 << 18)
        self._writer: asyncio.StreamWriter | None = None
        self._status: asyncio.Future[str] | None = None
        self._pause_timer: asyncio.TimerHandle | None = None
        self._paused = False
        self._printed = bytearray()
        self._printed_size = 0

        ours, theirs = socket.socketpair()
        self._socket: socket.socket | None = ours
        with theirs:
            try:
                self._output, output = os.pipe()
            except OSError:
                ours.close()
                raise
            self._number = parent.fork(theirs.fileno(), output)
            os.close(output)
        os.set_blocking(self._output, False)
        ours.settimeout(5)
        with suppress(OSError):  # `start` reports a worker that is gone
            ours.sendall(protocol.frame(setup_of(scope)))

    @property
    def usable(self) -> bool:
        broken = bool(self._status or self._reader.at_eof() or self._reader.exception())
        if self._socket and not broken:  # nothing reads a spare's channel yet
            hangup = select.poll()
            hangup.register(self._socket, select.POLLHUP)
            broken = bool(hangup.poll(0))
        return not (self.spent or broken) and self._parent.alive

    def remember(self, sources: Mapping[str, str]) -> None:
        """Note what the worker now holds. A changed source may make it import any module again."""
        if any(self.sources.get(name, text) != text for name, text in sources.items()):
            self.loaded.clear()
        self.sources.update(sources)

    async def start(self) -> None:
        """Wait until the worker has confined itself. No agent code has run in it yet."""
        channel, self._socket = self._socket, None  # from here on, the transport closes it
        try:
            protocol = asyncio.StreamReaderProtocol(self._reader)
            transport, _ = await self._loop.create_unix_connection(lambda: protocol, sock=channel)
            if self._status:
                transport.abort()
                raise WorkerLost("a worker was ended as it started")
            self._writer = asyncio.StreamWriter(transport, protocol, self._reader, self._loop)
            self._loop.add_reader(self._output, self._read_output)
            hello = await self.exchange(None, START_SECONDS)
            if "refused" in hello:
                raise Refusal(hello["refused"])
            if "failed" in hello:
                raise SandboxError(
                    f"A worker could not confine itself: {hello['failed']}. On Linux the sandbox needs "
                    "libseccomp (Debian's libseccomp2) and a kernel or container that permits seccomp."
                )
        except BaseException:
            self.end()
            raise

    async def exchange(self, body: bytes | None, seconds: float) -> dict[str, Json]:
        """Send a message and wait for the next one from the worker. Raises `Fatal` or `WorkerLost`."""
        assert self._writer is not None
        deadline = self._loop.time() + max(seconds, 0)
        try:
            async with asyncio.timeout_at(deadline):
                if body is not None:
                    self._writer.write(protocol.frame(body))
                    await self._writer.drain()
                magic, size = protocol.HEADER.unpack(await self._reader.readexactly(protocol.HEADER.size))
                if magic != protocol.MAGIC:
                    raise ValueError("stray bytes")
                # A result is JSON inside JSON, which at worst doubles it.
                if size > max(protocol.MAX_REQUEST_BYTES, 2 * self.scope.output_bytes + 100_000):
                    raise Fatal("output", f"The worker sent a message of {size:,} bytes. Send less.")
                return worker_messages.message(await self._reader.readexactly(size))
        except TimeoutError:
            if self._loop.time() > deadline + _STALL_SECONDS:  # The answer may have come in time.
                raise WorkerLost("the host stood still while the code ran") from None
            raise Fatal(
                "timeout",
                f"The code was stopped after {self.scope.seconds:g} seconds. "
                "Look for an endless loop or a long wait, or do less in one call.",
            ) from None
        except (asyncio.IncompleteReadError, OSError):
            status = self.end(protocol.EXAMINE)
            await asyncio.wait([status], timeout=5)
            raise _how_it_ended(status.result() if status.done() else "") from None
        except ValueError as error:
            raise Fatal.garbled(error) from None

    def take_printed(self) -> str:
        """Return what was printed since the last time."""
        self._drain()
        printed, size = self._printed, self._printed_size
        if size > len(printed):
            printed[_PRINTED_BYTES:_PRINTED_BYTES] = b" [... %d left out ...] " % (size - len(printed))
        self._printed, self._printed_size = bytearray(), 0
        return printed.decode(errors="replace")

    def check_output(self) -> None:
        """Raise `Fatal` if the job has printed too much."""
        self._drain()
        if isinstance(error := self._reader.exception(), Fatal):
            raise error

    def rest(self) -> None:
        """Stop the process shortly, unless another job comes: its word that it is idle proves nothing."""
        if self._status is None:
            self._pause_timer = self._loop.call_later(_PAUSE_AFTER_SECONDS, self._pause)

    def wake(self) -> None:
        if self._pause_timer:
            self._pause_timer.cancel()
        if self._paused:
            self._paused = False
            self._parent.order(protocol.RESUME, self._number)

    def end(self, order: bytes = protocol.END) -> asyncio.Future[str]:
        """Kill the process, without waiting. The future gets its exit status."""
        if self._status is None:
            self._drain()
            self._status = self._parent.end(self._number, order)
            if self._pause_timer:
                self._pause_timer.cancel()
            self._loop.remove_reader(self._output)
            os.close(self._output)
            if self._writer:
                self._writer.transport.abort()
            if self._socket:
                self._socket.close()
        return self._status

    def _pause(self) -> None:
        self._paused = True
        self._parent.order(protocol.PAUSE, self._number)

    def _drain(self) -> None:
        while self._status is None and self._read_output():
            pass

    def _read_output(self) -> bool:
        """Read once from the output pipe, and say whether there may be more to read."""
        try:
            data = os.read(self._output, 1 << 16)
        except BlockingIOError:
            return False
        self._printed += data
        self._printed_size += len(data)
        del self._printed[_PRINTED_BYTES:-_PRINTED_BYTES]
        if self._printed_size > (limit := self.scope.output_bytes):
            self._reader.set_exception(
                Fatal("output", f"The code printed more than {limit:,} bytes. Print less.")
            )
        elif data:
            return True
        self.spent = True
        self._loop.remove_reader(self._output)
        return False


def _how_it_ended(status: str) -> Fatal | WorkerLost:
    if not status:
        return WorkerLost("its parent process ended, or could not fork")
    code = int(status)
    if -code in protocol.OUTSIDE_SIGNALS:
        return WorkerLost("a worker was killed from outside, perhaps because the machine is short of memory")
    if code == protocol.CHANNEL_LOST:
        error = (
            "The worker closed its channel to the host. Do not close descriptors that the code did not open."
        )
    elif code < 0:
        error = (
            f"The worker crashed: {signal.strsignal(-code)} (signal {-code}). "
            "Look for very deep recursion, or a misuse of ctypes or signals."
        )
    else:
        error = (
            f"The worker exited with status {code} before it answered. Return a value or raise; do not exit."
        )
    return Fatal("crash", error)
