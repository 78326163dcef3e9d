"""The working parts of an agent whose process is up."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial

from selfmod.core.errors import SandboxError
from selfmod.gate import Gate
from selfmod.runtime import post
from selfmod.runtime.host import Host
from selfmod.runtime.listeners import Listeners
from selfmod.runtime.retention import keep_pruning
from selfmod.runtime.routines import keep_reflecting
from selfmod.runtime.scheduler.base import Scheduler
from selfmod.runtime.scheduler.local import LocalScheduler
from selfmod.runtime.scheduler.runner import Runner
from selfmod.runtime.scheduler.temporal import TemporalScheduler
from selfmod.runtime.triggers import Triggers
from selfmod.runtime.work import Services
from selfmod.toolbox import Toolbox
from selfmod.toolbox.mission import mission_state
from selfmod.toolbox.standing import review


class Live:
    """Agents with the same `company`, which is their runtime, can send each other messages."""

    def __init__(self, host: Host, gate: Gate, company: object | None, model: str | None) -> None:
        self.host, self.kit, self.company = host, gate.kit, company
        spawns = self.kit.config.is_open and self.kit.config.open_mode.allow_process_spawn
        self.toolbox = Toolbox(
            gate, has_company=bool(spawns or self.kit.parent or (company and self.kit.config.is_open))
        )
        self.services = Services(
            lambda run: self.inbox.launch(run), host.model, partial(post.send, self), model
        )
        runner = Runner(self.toolbox, self.services)
        self.inbox: Scheduler
        if host.hands_off:
            self.inbox = TemporalScheduler(self.kit, runner, host.listen)
            host.receivers[self.kit.records.name] = self.inbox.receive
        else:
            self.inbox = LocalScheduler(self.kit, runner)
        host.attend(self.inbox)
        self.triggers = Triggers(self.kit, lambda: host.lives.get(self.kit.parent or "", self).kit)
        # With workers, Temporal keeps the schedules, and a server watches the disk.
        kinds = () if host.is_worker else ("file_watch",) if host.hands_off else ("cron", "file_watch")
        self.listeners = Listeners(self.kit, self.triggers, self.inbox.accept, kinds)
        self.generation: int | None = None
        self.on_change: Callable[[], Coroutine[None, None, None]] | None = None
        self._tasks: dict[str, asyncio.Task[None]] = {}

    @property
    def reflects(self) -> bool:
        """Whether it does so by the clock."""
        routine = self.kit.config.reflection
        return bool(routine.every_minutes or routine.introspection) and self.toolbox.offers(
            "self_prompt", "reflection"
        )

    def warm(self) -> None:
        kit = self.kit
        if kit.config.is_open or kit.catalog().sources.keys() - kit.owned.functions.keys():
            self.host.sandbox.warm()
        self._keep("prepare", self._prepare)

    def take_up_duties(self) -> None:
        self.inbox.adopt()
        mission_state(self.kit)  # Its time runs from the first start.
        if self.reflects and not self.host.hands_off:
            self._keep("reflect", lambda: keep_reflecting(self.kit, self.inbox.add))
        if days := self.kit.config.retention_days:
            self._keep("prune", lambda: keep_pruning(self.kit, days))
        self.host.watch(self)

    async def sync(self) -> None:
        """Follow the tree as it is now."""
        self.generation = self.kit.records.history.head()
        self.listeners.sync()
        if self.on_change:
            await self.on_change()

    async def close(self) -> None:
        self.host.unwatch(self)
        self.host.schedulers.discard(self.inbox)
        if (
            isinstance(self.inbox, TemporalScheduler)
            and self.host.receivers.get(self.kit.records.name) == self.inbox.receive
        ):
            del self.host.receivers[self.kit.records.name]
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(self.listeners.close(), *self._tasks.values(), return_exceptions=True)
        try:
            await self.inbox.close()
        finally:
            self.toolbox.library.close()
            await self.toolbox.remote.close()
            await self.host.leave()

    def _keep(self, name: str, job: Callable[[], Coroutine[None, None, None]]) -> None:
        if name not in self._tasks:
            self._tasks[name] = asyncio.create_task(job())

    async def _prepare(self) -> None:
        await self.toolbox.remote.refresh()
        with suppress(SandboxError):  # The first call to a tool reports it, to someone who is listening.
            await review(self.kit)
