"""The tools of an agent's MCP servers. A change to the agent leaves alone the servers that it does not touch."""

import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from selfmod.core.cases import digest
from selfmod.core.messages import Json, ToolSpec
from selfmod.core.names import META_TOOLS
from selfmod.core.surroundings import ServerConfig
from selfmod.gate import Kit
from selfmod.gate.wires import in_force
from selfmod.toolbox.running import confirm
from selfmod.toolbox.tool import Caller, Failure

if TYPE_CHECKING:
    from selfmod.authority.mcp import McpClients, RemoteTool


class Remote:
    def __init__(self, kit: Kit) -> None:
        self._kit = kit
        self._clients: McpClients | None = None
        self._generation: int | None = None
        self._erased: int | None = None
        self._servers: dict[str, ServerConfig] = {}
        self._specs: dict[tuple[str, int], tuple[RemoteTool, ToolSpec]] = {}

    async def refresh(self) -> None:
        """Connect and disconnect as the tree and the configuration now say."""
        kit = self._kit
        if (generation := kit.records.history.head()) != self._generation:
            self._servers = kit.config.servers | {
                n: s for n, s in in_force(kit, ServerConfig).items() if n not in kit.config.servers
            }
            self._generation = generation
            if self._clients and kit.records.history.erased != self._erased:
                # Any process may erase a user, and leaves no name. Their runs are gone, though.
                self._clients.forget(lambda run: run is None or kit.records.runs.get(run) is None)
            self._erased = kit.records.history.erased
        if self._servers and self._clients is None:
            from selfmod.authority.mcp import McpClients

            self._clients = McpClients()
        if self._clients:
            await self._clients.configure(self._servers, kit.base, self._servers.keys() - kit.config.servers)

    def tools(self) -> dict[str, tuple[str, "RemoteTool"]]:
        """Each with its server, by the name that the model uses.

        The owner's keep their names unless those are taken. The agent's get their server's name in front, so
        that none can pass for another.
        """
        found: dict[str, tuple[str, RemoteTool]] = {}
        listed = self._clients.tools() if self._clients else {}
        taken: Collection[str] = self._kit.catalog().sources if listed else ()
        for server in self._servers:
            for tool in listed.get(server, ()):
                plain = (
                    re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", tool.name)
                    and server in self._kit.config.servers
                )
                prefixed = re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}_{tool.name}")[:64]
                options = [tool.name] * bool(plain) + [
                    prefixed,
                    f"{prefixed[:55]}_{digest(server, tool.name)[:8]}",
                ]
                if name := next(
                    (n for n in options if n not in found and n not in taken and n not in META_TOOLS), None
                ):
                    found[name] = (server, tool)
        return found

    def specs(self) -> list[ToolSpec]:
        """The same objects for as long as the tools are, so that what is cached about them holds."""
        known, self._specs = self._specs, {}
        for name, (_, tool) in self.tools().items():
            fresh = (
                tool,
                ToolSpec(
                    name,
                    self._kit.secrets.redact(tool.description),
                    self._kit.secrets.redact_json(tool.parameters),
                ),
            )
            self._specs[name, id(tool)] = known.get((name, id(tool)), fresh)
        return [spec for _, spec in self._specs.values()]

    def errors(self) -> dict[str, str | None]:
        errors = self._clients.errors() if self._clients else {}
        return {name: error and self._kit.secrets.redact(error) for name, error in errors.items()}

    def untrusted_servers(self, names: Iterable[str]) -> list[str]:
        """Those that wrote the descriptions of these tools."""
        tools = self.tools()
        return sorted({tools[n][0] for n in names if n in tools and not self._servers[tools[n][0]].trusted})

    def is_marked(self, name: str) -> bool:
        """A mark holds under either name, since a later tool can push one to its prefixed name."""
        if not (found := self.tools().get(name)):
            return False
        server, tool = found
        return any(map(self._kit.is_marked, (name, tool.name, f"{server}_{tool.name}")))

    async def call(self, caller: Caller, name: str, arguments: dict[str, Json]) -> str:
        kit, (server, tool) = self._kit, self.tools()[name]
        assert self._clients is not None
        if self.is_marked(name):
            await confirm(caller, name, arguments, digest(server, tool.name))
        source = None if self._servers[server].trusted else f"server {server}"
        caller.contact(f"call {tool.name} on {server}", source)
        text, ok = await self._clients.call(
            server, caller.user, caller.run, tool.name, arguments, kit.config.sandbox.seconds
        )
        if not ok:
            raise Failure(text)
        return text

    async def close(self) -> None:
        if self._clients:
            await self._clients.close()
