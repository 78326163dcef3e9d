"""What the routes share, and how a handler asks for it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from selfmod.core.errors import Busy
from selfmod.runtime.process import AgentProcess
from selfmod.runtime.runtime import AgentRuntime
from selfmod.server.auth import Role
from selfmod.server.errors import looking_up
from selfmod.server.feed import Feed
from selfmod.server.manifests import Manifests
from selfmod.server.metrics import Metrics
from selfmod.store import Records, Store


class Hub:
    def __init__(
        self, runtime: AgentRuntime, store: Store, folders: Sequence[Path] = (), deployed: bool = False
    ) -> None:
        self.runtime = runtime
        self.metrics = Metrics(lambda: len(runtime.list_processes()), lambda: len(self.feed.readers))
        self.feed: Feed = Feed(runtime, store, self.metrics.count)
        self.manifests = Manifests(runtime, store, folders, self.feed.agents_changed, deployed)
        self.closing = False
        self._store = store

    def process(self, name: str) -> AgentProcess:
        with looking_up():
            return self.runtime.get_process(name)

    def records(self, process: AgentProcess) -> Records:
        return self._store.records(process.name)

    def require_room(self, process: AgentProcess) -> None:
        """The runtime limits only events, since a caller in Python cannot be a flood from outside."""
        if self.records(process).runs.queued() >= (limit := process.config.max_queue):
            raise Busy(f"{process.name} has {limit:,} runs queued, which is its max_queue. Try again later.")


# These and all handlers are async. FastAPI would run plain ones in a thread, and the runtime is not thread-safe.
async def _hub(request: Request) -> Hub:
    hub: Hub = request.state.hub
    return hub


async def _role(request: Request) -> Role:
    role: Role = request.state.role
    return role


async def _process(request: Request, agent: str) -> AgentProcess:
    return (await _hub(request)).process(agent)


TheHub = Annotated[Hub, Depends(_hub)]
TheRole = Annotated[Role, Depends(_role)]
Process = Annotated[AgentProcess, Depends(_process)]
