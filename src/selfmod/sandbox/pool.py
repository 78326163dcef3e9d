"""Keep the worker processes: the busy ones, the idle ones and one spare."""

import asyncio
from collections.abc import Awaitable, Callable

from selfmod.core.errors import SandboxError
from selfmod.sandbox.fork_parent import ForkParent
from selfmod.sandbox.jobs import Scope
from selfmod.sandbox.lost_workers import retry_if_lost
from selfmod.sandbox.process import Fatal, Process, setup_of


class Pool:
    """The worker processes. `parent` gives a running fork parent that is fit for a scope."""

    def __init__(
        self, parent: Callable[[Scope], Awaitable[ForkParent]], size: int, idle_seconds: float
    ) -> None:
        self.closed = False
        self._parent = parent
        self._size = size
        self._idle_seconds = idle_seconds
        self._busy: set[Process] = set()
        self._idle: dict[Process, asyncio.TimerHandle] = {}
        self._spare: Process | None = None

    async def take(self, scope: Scope, fresh: bool) -> Process:
        for process in () if fresh else reversed(self._idle):
            if process.scope == scope and process.usable:
                self._idle.pop(process).cancel()
                self._busy.add(process)
                return process
        try:
            return await retry_if_lost(lambda: self._start(scope))
        except (Fatal, OSError) as error:
            reason = error.error if isinstance(error, Fatal) else error
            raise SandboxError(
                f"A worker did not start ({reason}). Check this machine's free memory and its limits on "
                "processes and open files."
            ) from None

    def give_back(self, process: Process, reuse: bool) -> None:
        self._busy.discard(process)
        if reuse and process.usable and len(self._busy) + len(self._idle) < self._size:
            self._idle[process] = asyncio.get_running_loop().call_later(
                self._idle_seconds, self._evict, process
            )
        else:
            process.end()

    def check_open(self) -> None:
        if self.closed:
            raise SandboxError("The sandbox is closed. Make a new one to run more code.")

    def close(self) -> None:
        self.closed = True
        for process in list(self._idle):
            self._evict(process)
        for process in filter(None, [*self._busy, self._spare]):
            process.end()

    async def _start(self, scope: Scope) -> Process:
        parent = await self._parent(scope)
        self.check_open()
        while self._idle and len(self._busy) + len(self._idle) >= self._size:
            self._evict(next(iter(self._idle)))
        process = self._fork(parent, scope)
        self._busy.add(process)
        try:
            await process.start()
        except BaseException:
            self._busy.discard(process)
            if self._spare:  # It was forked at the same moment, so it may have met the same trouble.
                self._spare.end()
            raise
        return process

    def _fork(self, parent: ForkParent, scope: Scope) -> Process:
        # A spare would hold on to a folder that may be replaced before the spare is used.
        if scope.read or scope.write or scope.packages:
            return Process(parent, scope)
        process, self._spare = self._spare, None
        if process and not (process.usable and setup_of(process.scope) == setup_of(scope)):
            process.end()
            process = None
        process = process or Process(parent, scope)
        process.scope = scope
        try:
            self._spare = Process(parent, scope)
        except OSError:
            process.end()
            raise
        return process

    def _evict(self, process: Process) -> None:
        self._idle.pop(process).cancel()
        process.end()
