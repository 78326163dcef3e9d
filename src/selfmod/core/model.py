"""What the runtime needs from a model."""

from typing import Protocol, runtime_checkable

from selfmod.core.events import Emit
from selfmod.core.messages import Reply, Request


@runtime_checkable
class Model(Protocol):
    """One instance serves many agents and conversations at once. Making one does no slow work."""

    name: str

    async def context_window(self, emit: Emit) -> int:
        """How many tokens a request and its reply may hold together. Raises `ModelError`."""

    async def reply(self, request: Request, emit: Emit) -> Reply:
        """Stream the reply to `emit`, and return it with its `ending`, whole or not.

        Raises `ModelError`: an `Outage` if waiting may help, and `Rejected` if the request itself is refused.
        """

    async def close(self) -> None:
        """Release connections and memory."""
