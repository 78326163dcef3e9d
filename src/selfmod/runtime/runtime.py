"""`AgentRuntime`: several agents in one process."""

import asyncio
import os
from pathlib import Path
from typing import Self

from selfmod.core.approvals import OnApproval
from selfmod.core.config import ProcessConfig
from selfmod.core.errors import ConfigError
from selfmod.core.messages import Json
from selfmod.core.text import did_you_mean
from selfmod.runtime.process import AgentProcess


class AgentRuntime:
    def __init__(
        self, *, home: str | os.PathLike[str] | None = None, on_approval: OnApproval | None = None
    ) -> None:
        self._home = home
        self._on_approval = on_approval
        self._processes: dict[str, AgentProcess] = {}
        self._started = False

    async def add_process(self, name: str, config: ProcessConfig) -> AgentProcess:
        """Add an agent. It starts at once if the runtime has started."""
        return await self._add(AgentProcess(name, config, home=self._home))

    async def load_manifest(self, path: str | os.PathLike[str]) -> AgentProcess:
        return await self._add(AgentProcess.from_manifest(path, home=self._home))

    async def load_directory(self, path: str | os.PathLike[str]) -> list[AgentProcess]:
        """Add an agent for each `.agent` file in a folder. If one of them is wrong, none is added."""
        found = [
            AgentProcess.from_manifest(file, home=self._home) for file in sorted(Path(path).glob("*.agent"))
        ]
        if not found:
            raise ConfigError(f"{path} holds no .agent file.")
        self._require_new([process.name for process in found])
        return [await self._add(process) for process in found]

    def get_process(self, name: str) -> AgentProcess:
        if name not in self._processes:
            raise ConfigError(f"This runtime has no agent named {name}.{did_you_mean(name, self._processes)}")
        return self._processes[name]

    def list_processes(self) -> list[AgentProcess]:
        return list(self._processes.values())

    async def start_all(self) -> None:
        self._started = True
        for process in self.list_processes():
            await process.start()

    async def stop_all(self) -> None:
        self._started = False
        await asyncio.gather(*(process.stop() for process in self.list_processes()))

    def status(self) -> dict[str, dict[str, Json]]:
        return {name: process.status() for name, process in self._processes.items()}

    async def __aenter__(self) -> Self:
        await self.start_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop_all()

    async def _add(self, process: AgentProcess) -> AgentProcess:
        self._require_new([process.name])
        process.on_approval = self._on_approval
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
