"""The state that all routes share, and the FastAPI dependencies that hand it to a handler."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from selfmod.runtime.process import AgentProcess
from selfmod.runtime.runtime import AgentRuntime
from selfmod.server.auth import Role
from selfmod.server.live_events import LiveEvents
from selfmod.server.manifests.files import ManifestFiles
from selfmod.server.metrics import Metrics


class ServerState:
    def __init__(self, runtime: AgentRuntime, folders: Sequence[Path] = ()) -> None:
        self.runtime = runtime
        self.metrics = Metrics(lambda: len(runtime.list_processes()), lambda: len(self.live_events.readers))
        self.live_events: LiveEvents = LiveEvents(runtime, self.metrics.count)
        self.manifests = ManifestFiles(runtime, folders, self.live_events.agents_changed)
        self.closing = False


# These and all handlers are async. FastAPI would run plain ones in a thread, and the runtime is not thread-safe.
async def _state(request: Request) -> ServerState:
    state: ServerState = request.state.server
    return state


async def _role(request: Request) -> Role:
    role: Role = request.state.role
    return role


async def _process(request: Request, agent: str) -> AgentProcess:
    return (await _state(request)).runtime.get_process(agent)


State = Annotated[ServerState, Depends(_state)]
TheRole = Annotated[Role, Depends(_role)]
Process = Annotated[AgentProcess, Depends(_process)]
