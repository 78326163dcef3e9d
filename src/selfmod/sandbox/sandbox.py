"""The sandbox: it starts the fork parent, has it prove itself, and hands out workers."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self, cast

from selfmod.core.anonymous_users import is_guest
from selfmod.sandbox import selfcheck
from selfmod.sandbox.fork_parent import ForkParent
from selfmod.sandbox.jobs import Scope
from selfmod.sandbox.lost_workers import retry_if_lost
from selfmod.sandbox.pool import Pool
from selfmod.sandbox.selfcheck import Mode, Report
from selfmod.sandbox.worker import Worker, nesting
from selfmod.sandbox.worker_slots import WorkerSlots


class Sandbox:
    """Lends workers. `landlock=None` uses Landlock if the kernel has it, `True` insists on it, `False` does without."""

    def __init__(
        self, landlock: bool | None = None, *, max_workers: int = 16, idle_seconds: float = 30
    ) -> None:
        self._landlock = landlock
        self._pool = Pool(self._parent_for, max_workers, idle_seconds)
        # A host call may need a worker while its own worker waits. With one set of slots for both,
        # a full pool would wait for itself.
        self._slots: dict[int, WorkerSlots] = defaultdict(lambda: WorkerSlots(max_workers))
        self._patient_slots = WorkerSlots(4 * max_workers)
        self._parent: ForkParent | None = None
        self._check: asyncio.Task[Report] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def warm(self) -> None:
        """Start the fork parent and the self-check in the background. `ready` reports any failure."""
        if not self._pool.closed:
            self._checking()

    async def ready(self) -> Report:
        """Wait for the self-check. Raises `SandboxError` if it fails."""
        self._pool.check_open()
        check = self._checking()
        if not check.done():
            await asyncio.wait([check])  # unlike a bare await, this does not pass a cancellation on
        self._pool.check_open()
        return check.result()

    async def close(self) -> None:
        self._pool.close()
        if self._check:
            self._check.cancel()
        if self._parent:
            await self._parent.close()
        if self._check:
            await asyncio.wait([self._check])
        await asyncio.sleep(0)  # transports close their sockets on the loop's next turn

    @asynccontextmanager
    async def worker(self, scope: Scope, fresh: bool = False) -> AsyncIterator[Worker]:
        """Lend a worker, once its user has a slot. A `fresh` one was never used and is never used again.

        Raises `Refusal` if the scope's folders or packages cannot be given.
        """
        slots = self._patient_slots if scope.patient else self._slots[nesting.get()]
        async with slots.take(scope.agent, "guests" if is_guest(scope.user) else f"user {scope.user}"):
            worker = Worker(self._pool, await self._pool.take(scope, fresh), fresh)
            try:
                yield worker
            finally:
                worker.release()

    def _checking(self) -> asyncio.Task[Report]:
        """A finished check stands only if it passed, and only for the parent that it ran under."""
        check = self._check
        if check is None or (check.done() and not self._proved(check)):
            check = self._check = asyncio.get_running_loop().create_task(retry_if_lost(self._prove))
            check.add_done_callback(lambda task: task.cancelled() or task.exception())
        return check

    def _proved(self, check: asyncio.Task[Report]) -> bool:
        passed = not check.cancelled() and not check.exception()
        return passed and self._parent is not None and self._parent.alive

    async def _prove(self) -> Report:
        mode = cast(Mode, await self._running_parent().mode())
        worker = Worker(self._pool, await self._pool.take(selfcheck.SCOPE, fresh=True), fresh=True)
        try:
            return Report(mode, await selfcheck.prove(worker))
        finally:
            worker.release()

    def _running_parent(self) -> ForkParent:
        self._pool.check_open()
        if self._parent is None or not self._parent.alive:
            self._parent = ForkParent(self._landlock)
            if self._check and self._check.done():
                self._check = None
        return self._parent

    async def _parent_for(self, scope: Scope) -> ForkParent:
        if scope.confined and asyncio.current_task() is not self._check:
            await self.ready()
        parent = self._running_parent()
        await parent.mode()
        return parent
