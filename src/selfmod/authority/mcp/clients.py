"""An agent's MCP servers. A server may keep state in a session, so each user has their own."""

import asyncio
from collections import deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from selfmod.authority.mcp import limits
from selfmod.authority.mcp.limits import RemoteTool
from selfmod.authority.mcp.session import Session
from selfmod.core.anonymous_users import is_guest
from selfmod.core.config.servers import ServerConfig
from selfmod.core.messages import Json
from selfmod.core.names import DEFAULT_USER

_ANEW = "[The earlier session with this server has ended, with any state that it held. This is a new one.]\n"


@dataclass
class _Lease:
    """A user's hold on a session. `run` is the last to have called it, and `calls` are in flight."""

    session: Session
    run: str | None = None
    calls: int = 0
    expiry: asyncio.TimerHandle | None = None


class _Server:
    """One server's sessions. `main` lists the tools and always stays: the default user's, or everyone's if `shared`."""

    def __init__(
        self, name: str, settings: tuple[ServerConfig, Path, bool], end: Callable[[Session], None]
    ) -> None:
        self.name, self.settings, self._end = name, settings, end
        self.main = Session(name, *settings)
        self._leases: dict[str, _Lease] = {}  # The least recently used comes first.
        self._expired: deque[str] = deque(maxlen=1000)
        self._freed = asyncio.Event()
        self._closed = False

    async def call(
        self, user: str, run: str | None, tool: str, arguments: dict[str, Json], seconds: float
    ) -> tuple[str, bool]:
        if self.settings[0].shared:
            return await self.main.call(tool, arguments, seconds)
        try:
            async with asyncio.timeout(seconds):
                while not (self._closed or self._make_room(user)):
                    self._freed.clear()
                    await self._freed.wait()
        except TimeoutError:
            return f"The MCP server {self.name} is busy with other users, so {tool} was not called.", False
        if self._closed:
            return _disconnected(self.name, tool)
        if user in self._leases:
            lease = self._leases.pop(user)
        else:
            lease = _Lease(self.main if user == DEFAULT_USER else Session(self.name, *self.settings))
        self._leases[user] = lease
        lease.run, lease.calls = run or lease.run, lease.calls + 1
        if lease.expiry:
            lease.expiry.cancel()
        notice = ""
        if user in self._expired:
            self._expired.remove(user)
            notice = _ANEW
        try:
            text, ok = await lease.session.call(tool, arguments, seconds)
        finally:
            lease.calls -= 1
            self._freed.set()
            if not lease.calls and user != DEFAULT_USER and self._leases.get(user) is lease:
                lease.expiry = asyncio.get_running_loop().call_later(limits.IDLE_SECONDS, self._expire, user)
        return notice + text, ok

    def forget(self, is_gone: Callable[[str | None], bool]) -> None:
        for user in [user for user, lease in self._leases.items() if is_gone(lease.run)]:
            self._expire(user)
            if user == DEFAULT_USER:
                tools, self.main = self.main.tools, Session(self.name, *self.settings)
                self.main.tools = tools  # Runs in progress have been offered them.

    def close(self) -> None:
        self._closed = True
        self._leases.setdefault(DEFAULT_USER, _Lease(self.main))
        for user in list(self._leases):
            self._release(user)

    def _make_room(self, user: str) -> bool:
        """Guests have places apart, so that no number of them can end a named user's session."""
        if user == DEFAULT_USER or user in self._leases:
            return True
        peers = [each for each in self._leases if each != DEFAULT_USER and is_guest(each) == is_guest(user)]
        if len(peers) < limits.MAX_SESSIONS:
            return True
        if idle := next((each for each in peers if not self._leases[each].calls), None):
            self._expire(idle)
        return idle is not None

    def _expire(self, user: str) -> None:
        self._expired.append(user)
        self._release(user)

    def _release(self, user: str) -> None:
        lease = self._leases.pop(user)
        if lease.expiry:
            lease.expiry.cancel()
        self._end(lease.session)
        self._freed.set()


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
            self._servers.pop(name).close()
        for name, settings in wanted.items():
            if name not in self._servers:
                self._servers[name] = _Server(name, settings, self._end)
        for server in list(self._servers.values()):
            await server.main.first_attempt()

    def tools(self) -> dict[str, list[RemoteTool]]:
        """The last that each server listed, by name."""
        return {name: server.main.tools for name, server in self._servers.items()}

    def errors(self) -> dict[str, str | None]:
        return {name: server.main.error for name, server in self._servers.items()}

    async def call(
        self, server: str, user: str, run: str | None, tool: str, arguments: dict[str, Json], seconds: float
    ) -> tuple[str, bool]:
        """The result's text, and whether the call succeeded. It is sent once at most."""
        if server not in self._servers:
            return _disconnected(server, tool)
        return await self._servers[server].call(user, run, tool, arguments, seconds)

    def forget(self, is_gone: Callable[[str | None], bool]) -> None:
        """End each user's session whose last run `is_gone`. That is None if only direct calls have used it."""
        for server in self._servers.values():
            server.forget(is_gone)

    async def close(self) -> None:
        self._closed = True
        for name in list(self._servers):
            self._servers.pop(name).close()
        if self._closing:
            await asyncio.wait(self._closing)

    def _end(self, session: Session) -> None:
        task = session.task
        task.cancel()
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)


def _disconnected(server: str, tool: str) -> tuple[str, bool]:
    return f"The MCP server {server} was disconnected, so {tool} was not called.", False
