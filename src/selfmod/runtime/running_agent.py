"""The working parts of an agent whose process is up."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import TypeAlias

from selfmod.core.errors import SandboxError
from selfmod.core.runs import RunRecord
from selfmod.features.base import Toolbox
from selfmod.features.mission import MissionFeature
from selfmod.features.tools import ToolsFeature
from selfmod.features.tools.info import review_all
from selfmod.features.triggers import TriggersFeature
from selfmod.features.triggers.listeners import Listeners
from selfmod.runtime.reflection.schedule import keep_reflecting
from selfmod.runtime.retention import keep_pruning
from selfmod.runtime.run.context import RunHooks
from selfmod.runtime.scheduler.base import Scheduler
from selfmod.runtime.scheduler.local import LocalScheduler
from selfmod.runtime.scheduler.runner import Runner
from selfmod.runtime.scheduler.temporal import TemporalScheduler
from selfmod.runtime.shared_resources import Host

Send: TypeAlias = Callable[["RunningAgent", RunRecord, str, str, str], list[str]]


class RunningAgent:
    """Agents with the same `runtime` can send each other messages."""

    def __init__(
        self,
        host: "Host[RunningAgent]",
        toolbox: Toolbox,
        runtime: object | None,
        model: str | None,
        send: Send,
    ) -> None:
        self.host, self.toolbox, self.services, self.runtime = host, toolbox, toolbox.services, runtime
        self.name, self.triggers = self.services.records.name, toolbox[TriggersFeature]
        self.hooks = RunHooks(lambda run: self.scheduler.launch(run), host.model, partial(send, self), model)
        runner = Runner(toolbox, self.hooks)
        self.scheduler: Scheduler
        if host.uses_workers:
            self.scheduler = TemporalScheduler(self.services, runner, host.listen)
        else:
            self.scheduler = LocalScheduler(self.services, runner)
        host.attend(self.scheduler)
        # With workers, Temporal keeps the schedules, and a server watches the disk.
        kinds = () if host.is_worker else ("file_watch",) if host.uses_workers else ("cron", "file_watch")
        self.listeners = Listeners(self.triggers, self.scheduler.accept, kinds)
        self.generation: int | None = None
        self.on_change: Callable[[], Coroutine[None, None, None]] | None = None
        self._tasks: dict[str, asyncio.Task[None]] = {}

    @property
    def reflects(self) -> bool:
        """Whether it does so by the clock."""
        routine = self.services.config.reflection
        return bool(routine.every_minutes or routine.introspection) and self.toolbox.offers(
            "self_prompt", "reflection"
        )

    def warm(self) -> None:
        tools = self.toolbox[ToolsFeature]
        if (
            self.services.config.is_open
            or tools.stored()
            or tools.tools.owned.sources.keys() - tools.tools.owned.functions.keys()
        ):
            self.host.sandbox.warm()
        self._keep("prepare", self._prepare)

    def take_up_duties(self) -> None:
        self.scheduler.adopt()
        self.toolbox[MissionFeature].state()  # Its time runs from the first start.
        if self.reflects and not self.host.uses_workers:
            self._keep("reflect", lambda: keep_reflecting(self.toolbox, self.scheduler.add))
        if days := self.services.config.retention_days:
            self._keep("prune", lambda: keep_pruning(self.services, days))
        self.host.watch(self)

    def adopt(self) -> None:
        """Only the agents of a runtime take up what other processes queue or leave while they are up."""
        if self.runtime:
            self.scheduler.adopt()

    async def sync(self) -> None:
        """Follow the tree as it is now."""
        self.generation = self.services.records.history.head()
        self.listeners.sync()
        if self.on_change:
            await self.on_change()

    async def close(self) -> None:
        self.host.unwatch(self)
        self.host.schedulers.discard(self.scheduler)
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(self.listeners.close(), *self._tasks.values(), return_exceptions=True)
        try:
            await self.scheduler.close()
        finally:
            for feature in self.toolbox.features:
                await feature.close()
            await self.host.leave()

    def _keep(self, name: str, job: Callable[[], Coroutine[None, None, None]]) -> None:
        if name not in self._tasks:
            self._tasks[name] = asyncio.create_task(job())

    async def _prepare(self) -> None:
        await self.toolbox.refresh()
        with suppress(SandboxError):  # The first call to a tool reports it, to someone who is listening.
            await review_all(self.toolbox[ToolsFeature].tools)
