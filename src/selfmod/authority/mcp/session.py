"""One session with a server, kept connected by a task of its own."""

import asyncio
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from selfmod.authority.mcp import limits
from selfmod.authority.mcp.limits import RemoteTool
from selfmod.core.config.servers import ServerConfig
from selfmod.core.messages import Json

if TYPE_CHECKING:
    from selfmod.authority.mcp.connection import Link


class Session:
    def __init__(self, name: str, config: ServerConfig, base: Path, public_only: bool) -> None:
        self.name, self.settings = name, (config, base, public_only)
        self.tools: list[RemoteTool] = []
        self.error: str | None = "it has not answered yet"
        self._link: Link | None = None
        self._wake = asyncio.Event()
        # Set when the attempt in progress, or the next, has its outcome. Each attempt has its own.
        self._outcome = self._first = asyncio.Event()
        self._patience = time.monotonic() + limits.FIRST_WAIT_SECONDS
        self.task = asyncio.create_task(self._keep(), name=f"mcp {name}")

    async def first_attempt(self) -> None:
        if not self._first.is_set() and (left := self._patience - time.monotonic()) > 0:
            await _wait(self._first, left)

    async def call(self, tool: str, arguments: dict[str, Json], seconds: float) -> tuple[str, bool]:
        if not (self._link and self._link.is_up):
            self._wake.set()
            patience = limits.FIRST_WAIT_SECONDS if self._first.is_set() else limits.CONNECT_SECONDS
            await _wait(self._outcome, min(seconds, patience))
        if self._link and self._link.is_up:
            return await self._link.call(tool, arguments, seconds)
        return f"The MCP server {self.name} is down, so {tool} was not called: {self.error}", False

    async def _keep(self) -> None:
        delay = limits.MIN_BACKOFF_SECONDS
        try:
            module = await asyncio.to_thread(import_module, "selfmod.authority.mcp.connection")
            while True:
                link: Link = module.Link(self.name, *self.settings, self._listed)
                self._link, outcome, began = link, self._outcome, time.monotonic()
                self._wake.clear()
                self.error = await link.hold()
                if not outcome.is_set():
                    self._settle()
                if link.was_up and time.monotonic() - began > limits.MAX_BACKOFF_SECONDS:
                    delay = limits.MIN_BACKOFF_SECONDS
                await _wait(self._wake, delay)
                delay = min(2 * delay, limits.MAX_BACKOFF_SECONDS)
        finally:
            self.error = "it was disconnected"
            self._outcome.set()

    def _listed(self, tools: list[RemoteTool]) -> None:
        known = {tool.name: tool for tool in self.tools}
        self.tools = [known[tool.name] if known.get(tool.name) == tool else tool for tool in tools]
        if self.error:
            self.error = None
            self._settle()

    def _settle(self) -> None:
        self._outcome.set()
        self._outcome = asyncio.Event()
        self._wake.clear()


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
