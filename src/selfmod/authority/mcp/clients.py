"""An agent's MCP servers, each kept connected by a task of its own."""

import asyncio
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from selfmod.authority.mcp import limits
from selfmod.authority.mcp.limits import RemoteTool
from selfmod.core.messages import Json
from selfmod.core.surroundings import ServerConfig

if TYPE_CHECKING:
    from selfmod.authority.mcp.link import Link


class _Server:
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
            await _wait(self._outcome, min(seconds, limits.FIRST_WAIT_SECONDS))
        if self._link and self._link.is_up:
            return await self._link.call(tool, arguments, seconds)
        return f"The MCP server {self.name} is down, so {tool} was not called: {self.error}", False

    async def _keep(self) -> None:
        delay = limits.MIN_BACKOFF_SECONDS
        try:
            module = await asyncio.to_thread(import_module, "selfmod.authority.mcp.link")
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


class McpClients:
    def __init__(self) -> None:
        self._servers: dict[str, _Server] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._closed = False

    async def configure(
        self, servers: Mapping[str, ServerConfig], base: Path, public_only: Collection[str] = ()
    ) -> None:
        """Connect and disconnect to match. The host names of those in `public_only` must be public ones."""
        if self._closed:
            return
        # Nothing is awaited until the table is right, so calls may overlap.
        wanted = {name: (config, base, name in public_only) for name, config in servers.items()}
        for name in [name for name, server in self._servers.items() if server.settings != wanted.get(name)]:
            self._drop(name)
        for name, settings in wanted.items():
            if name not in self._servers:
                self._servers[name] = _Server(name, *settings)
        for server in list(self._servers.values()):
            await server.first_attempt()

    def tools(self) -> dict[str, list[RemoteTool]]:
        """The last that each server listed, by name."""
        return {name: server.tools for name, server in self._servers.items()}

    def errors(self) -> dict[str, str | None]:
        return {name: server.error for name, server in self._servers.items()}

    async def call(
        self, server: str, tool: str, arguments: dict[str, Json], seconds: float
    ) -> tuple[str, bool]:
        """The result's text, and whether the call succeeded. It is sent once at most."""
        if server not in self._servers:
            return f"The MCP server {server} was disconnected, so {tool} was not called.", False
        return await self._servers[server].call(tool, arguments, seconds)

    async def close(self) -> None:
        self._closed = True
        for name in list(self._servers):
            self._drop(name)
        if self._closing:
            await asyncio.wait(self._closing)

    def _drop(self, name: str) -> None:
        task = self._servers.pop(name).task
        task.cancel()
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
