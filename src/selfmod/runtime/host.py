"""What the agents of one home share in a process: the store, the sandbox and the models."""

import asyncio
from pathlib import Path

from selfmod.core.model import Model
from selfmod.models import open_model
from selfmod.sandbox import Sandbox
from selfmod.store import Store

_hosts: dict[tuple[asyncio.AbstractEventLoop, Path], "Host"] = {}


class Host:
    def __init__(self, home: Path) -> None:
        self.store = Store(home)
        self.sandbox = Sandbox()
        self._models: dict[str, Model] = {}
        self._members = 0

    @staticmethod
    def join(home: Path) -> "Host":
        key = (asyncio.get_running_loop(), home)
        host = _hosts[key] = _hosts.get(key) or Host(home)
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
            del _hosts[asyncio.get_running_loop(), self.store.home]
            self.store.close()
        return self._members == 0

    def model(self, spec: str | Model) -> Model:
        if not isinstance(spec, str):
            return spec
        if spec not in self._models:
            self._models[spec] = open_model(spec)
        return self._models[spec]
