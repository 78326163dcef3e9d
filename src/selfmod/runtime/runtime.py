"""`AgentRuntime`: several agents in one process."""

import asyncio
import os
from pathlib import Path
from typing import Any, Self

from selfmod.core.approvals import OnApproval
from selfmod.core.clock import Clock
from selfmod.core.config import ProcessConfig
from selfmod.core.errors import Busy, ConfigError, NotFound, WrongState
from selfmod.core.messages import Json
from selfmod.core.runs import Run
from selfmod.core.text import did_you_mean
from selfmod.runtime.process import AgentProcess
from selfmod.runtime.records import HomeRecords
from selfmod.runtime.shared_resources import Host
from selfmod.runtime.status import AgentStatus
from selfmod.store.deployment import Deployment


class AgentRuntime:
    """Several agents, which can message each other. The arguments are as for `AgentProcess`."""

    def __init__(
        self,
        *,
        home: str | os.PathLike[str] | None = None,
        database: str | None = None,
        scheduler: str | None = None,
        clock: Clock | None = None,
        on_approval: OnApproval | None = None,
    ) -> None:
        self._deployment = where = Deployment.of(home, database, scheduler)
        self.home, self.uses_workers = where.home, where.uses_workers
        self.records = HomeRecords._sharing(where, lambda: self._host.store if self._host else None)
        self._settings: dict[str, Any] = vars(where) | {"clock": clock}
        self._on_approval = on_approval
        self._processes: dict[str, AgentProcess] = {}
        self._started = False
        self._host: Host[Any] | None = None

    async def add_process(self, name: str, config: ProcessConfig) -> AgentProcess:
        """Add an agent. It starts at once if the runtime has started."""
        return await self.add(AgentProcess(name, config, **self._settings))

    def process_from(self, path: str | os.PathLike[str]) -> AgentProcess:
        """The agent of a manifest, on this runtime's home, database and scheduler, but not yet added."""
        return AgentProcess.from_manifest(path, **self._settings)

    async def load_manifest(self, path: str | os.PathLike[str]) -> AgentProcess:
        """Add the agent of a manifest."""
        return await self.add(self.process_from(path))

    async def load_directory(self, path: str | os.PathLike[str]) -> list[AgentProcess]:
        """Add an agent for each `.agent` file in a folder. If one of them is wrong, none is added."""
        found = [self.process_from(file) for file in sorted(Path(path).glob("*.agent"))]
        if not found:
            raise ConfigError(f"{path} holds no .agent file.")
        self._require_new([process.name for process in found])
        return [await self.add(process) for process in found]

    def get_process(self, name: str) -> AgentProcess:
        """Find an agent. A child goes by `parent.child`, or by its own name if that is unambiguous."""
        if name in self._processes:
            return self._processes[name]
        children = [child for process in self._processes.values() for child in process.children.values()]
        found = [child for child in children if name in (child.name, child.name.rpartition(".")[2])]
        if len(found) != 1:
            raise NotFound(f"This runtime has no agent named {name}.{did_you_mean(name, self._processes)}")
        return found[0]

    def list_processes(self) -> list[AgentProcess]:
        """Each agent, followed by those that it has spawned."""
        return [
            each for process in self._processes.values() for each in (process, *process.children.values())
        ]

    async def remove_process(self, name: str, drain: float = 0) -> None:
        """Stop an agent and let it go. What it has stored stays."""
        if (process := self.get_process(name)).parent:
            raise WrongState(f"{name} was spawned by {process.parent}. Revert the change that spawned it.")
        await self._processes.pop(name).stop(drain)

    def publish(
        self, event_type: str, payload: Json = None, *, source: str = "", event_id: str | None = None
    ) -> list[Run]:
        """Offer an event to every agent. If one is `Busy` the others still get it, and then that is raised."""
        runs, busy = [], None
        for process in self.list_processes():
            try:
                runs += process.publish(event_type, payload, source=source, event_id=event_id)
            except Busy as error:
                busy = error
        if busy:
            raise busy
        return runs

    async def start_all(self) -> None:
        """Start every agent. If one cannot start, none is left running."""
        self._host, self._started = self._host or Host.join(self._deployment), True
        try:
            for process in list(self._processes.values()):
                await process.start()
        except BaseException:
            await self.stop_all()
            raise

    async def stop_all(self, drain: float = 0) -> None:
        """Stop every agent. Runs in progress get `drain` seconds to finish."""
        self._started = False
        try:
            await asyncio.gather(*(process.stop(drain) for process in self._processes.values()))
        finally:
            if host := self._host:
                self._host = None
                await host.leave()

    def status(self) -> dict[str, AgentStatus]:
        """The status of each agent, by name."""
        return {process.name: process.status() for process in self.list_processes()}

    async def __aenter__(self) -> Self:
        await self.start_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop_all()

    async def add(self, process: AgentProcess) -> AgentProcess:
        """Add an agent that was made elsewhere. It starts at once if the runtime has started."""
        self._require_new([process.name])
        process.on_approval, process._runtime = process.on_approval or self._on_approval, self
        if self._started:
            await process.start()
        self._processes[process.name] = process
        return process

    def _require_new(self, names: list[str]) -> None:
        seen: set[str] = set()
        for name in names:
            if name in seen or name in self._processes:
                raise ConfigError(f"Two agents are named {name}. Give each its own name.")
            seen.add(name)
