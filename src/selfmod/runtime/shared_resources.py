"""What the agents of one home share in a process: the store, the sandbox and the models."""

import asyncio
import logging
from contextlib import suppress
from contextvars import Context
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from selfmod.core.errors import ConfigError, SelfmodError, StoreError
from selfmod.core.messages import Json
from selfmod.core.model import Model
from selfmod.models import open_model
from selfmod.runtime.scheduler.temporal import TemporalScheduler
from selfmod.sandbox import Sandbox
from selfmod.store import Store
from selfmod.store.deployment import Deployment

if TYPE_CHECKING:
    from selfmod.runtime.scheduler.base import Scheduler
    from selfmod.store.postgres_notify import Channel

WATCH_SECONDS = 0.1
SHARED_WATCH_SECONDS = 0.5
ROUTINE_TICKS = 50

log = logging.getLogger("selfmod")
_hosts: dict[tuple[asyncio.AbstractEventLoop, Deployment], "Host[Any]"] = {}


class Attended(Protocol):
    """An agent that the host keeps in step with the store."""

    name: str
    generation: int | None

    async def sync(self) -> None: ...

    def adopt(self) -> None: ...


A = TypeVar("A", bound=Attended)


class Host(Generic[A]):
    def __init__(self, deployment: Deployment) -> None:
        self.is_worker = False
        self._listening: asyncio.Task[None] | None = None
        self.store = Store(deployment.home, deployment.database)
        self.deployment, self.uses_workers = deployment, deployment.uses_workers
        self.sandbox = Sandbox()
        self._models: dict[str, Model] = {}
        self._members = 0
        self.agents: dict[str, A] = {}
        self.schedulers: set[Scheduler] = set()
        self._watching: asyncio.Task[None] | None = None

    @staticmethod
    def join(deployment: Deployment) -> "Host[Any]":
        key = (asyncio.get_running_loop(), deployment)
        host = _hosts[key] = _hosts.get(key) or Host(deployment)
        host._members += 1
        return host

    async def leave(self) -> None:
        """The last to leave closes everything."""
        if self.leave_unused():
            await asyncio.gather(self.sandbox.close(), *(model.close() for model in self._models.values()))

    def leave_unused(self) -> bool:
        """For a member that started nothing. Returns whether it was the last."""
        self._members -= 1
        if self._members == 0:
            del _hosts[asyncio.get_running_loop(), self.deployment]
            if self._watching:
                self._watching.cancel()
            if self._listening:
                self._listening.cancel()
                self.channel.close()
            self.store.close()
        return self._members == 0

    @cached_property
    def channel(self) -> "Channel":
        from selfmod.store.postgres_notify import Channel

        return Channel(self.store.database)

    def listen(self) -> None:
        """Hear the workers' reports from now on."""
        if self._listening is None:
            from selfmod.runtime.scheduler.worker_events import read_report

            def receive(message: Json) -> None:
                agent, run, events, ended = read_report(message)
                with suppress(StoreError):  # Watchers ask the store as well.
                    for scheduler in self.schedulers:
                        if isinstance(scheduler, TemporalScheduler) and scheduler.agent == agent:
                            scheduler.receive(run, events, ended)

            async def keep_listening() -> None:
                while True:
                    await asyncio.sleep(SHARED_WATCH_SECONDS)
                    self.channel.listen(receive)

            self.channel.listen(receive)
            self._listening = asyncio.create_task(keep_listening(), context=Context())

    def attend(self, scheduler: "Scheduler") -> None:
        """Have a scheduler look at its waiting runs whenever the store has changed."""
        self.schedulers.add(scheduler)
        self._watching = self._watching or asyncio.create_task(self._watch(), context=Context())

    def watch(self, agent: A) -> None:
        """Keep an agent in step with what is written to the store, by this process or another."""
        self.agents[agent.name] = agent

    def unwatch(self, agent: A) -> None:
        if self.agents.get(agent.name) is agent:
            del self.agents[agent.name]

    async def _watch(self) -> None:
        """One cheap question for all agents, so that idle ones cost nothing."""
        seen, seconds = None, SHARED_WATCH_SECONDS if self.store.database.shared else WATCH_SECONDS
        for tick in count():
            await asyncio.sleep(seconds)
            try:
                # A process that dies writes nothing, so its runs are looked for now and then.
                pulse, routine = self.store.database.pulse(), tick % ROUTINE_TICKS == 0
                if pulse != seen or routine:
                    await self._catch_up(elsewhere=routine or not seen or pulse[0] != seen[0])
                seen = pulse
            except SelfmodError as error:
                log.error("%s", error)
                await asyncio.sleep(WATCH_SECONDS * ROUTINE_TICKS)

    async def _catch_up(self, elsewhere: bool) -> None:
        for name, generation in self.store.generations().items():
            if (agent := self.agents.get(name)) and agent.generation != generation:
                try:
                    await agent.sync()
                except ConfigError as error:  # One agent's trouble must not hold up the others.
                    log.error("%s: %s", name, error)
        if elsewhere and not self.uses_workers:
            for name in self.store.neglected():
                if agent := self.agents.get(name):
                    agent.adopt()
        for scheduler in self.schedulers:
            scheduler.recheck()
            if elsewhere:
                scheduler.recover()

    def model(self, spec: str | Model) -> Model:
        if not isinstance(spec, str):
            return spec
        if spec not in self._models:
            self._models[spec] = open_model(spec)
        return self._models[spec]
