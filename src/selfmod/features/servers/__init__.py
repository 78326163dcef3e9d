"""MCP servers: the owner's, and those that the agent connects. A change leaves alone those that it does not touch."""

import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Annotated

from selfmod.core.config.servers import ServerConfig, url_covers
from selfmod.core.digest import digest
from selfmod.core.errors import Refusal
from selfmod.core.messages import Json, ToolSpec
from selfmod.core.needs import Needs
from selfmod.features.base import Caller, Failure, Toolbox, ToolSource
from selfmod.features.meta_tool import meta_tool, says
from selfmod.features.tools import ToolsFeature
from selfmod.features.tools.paths import tool_at
from selfmod.features.yaml_files import YamlFeature, validated
from selfmod.gate.files import Change

if TYPE_CHECKING:
    from selfmod.authority.mcp import McpClients, RemoteTool


class ServersFeature(YamlFeature[ServerConfig], ToolSource):
    folders = {"servers": ".yaml"}
    model, flag, cap = ServerConfig, "allow_mcp_connect", "max_mcp_servers"
    needed_now = True

    def __init__(self, toolbox: Toolbox) -> None:
        super().__init__(toolbox)
        self._clients: McpClients | None = None
        self._generation: int | None = None
        self._erased: int | None = None
        self._servers: dict[str, ServerConfig] = {}
        self._specs: dict[tuple[str, int], tuple[RemoteTool, ToolSpec]] = {}

    def owner(self, path: str, text: str) -> str | None:
        return None

    def owners_names(self) -> Collection[str]:
        return self.config.servers

    def require_permitted(self, settings: ServerConfig) -> None:
        allowed = self.config.open_mode.allowed_mcp_urls
        if settings.model_fields_set - {"url", "transport"} or not settings.url:
            raise Refusal("you can connect a server by its URL only.")
        if allowed and not any(url_covers(each, settings.url) for each in allowed):
            raise Refusal(f"{settings.url} is not under allowed_mcp_urls: {', '.join(allowed)}.")

    def in_force(self) -> dict[str, ServerConfig]:
        found = super().in_force()
        if not found or self.config.open_mode.allowed_mcp_urls:
            return found
        approved = self.toolbox.gate.approved().servers
        return {name: server for name, server in found.items() if server.url in approved}

    def enforce(self, change: Change) -> None:
        super().enforce(change)
        written = {place[1] for path, text in change.patch.edits.items() if text and (place := tool_at(path))}
        for name, (server, _) in self.tools().items():
            if name in written and server in self.config.servers:
                raise Refusal(f"{name} is a tool of the owner's server {server}. Choose another name.")

    def needs(self, change: Change) -> Needs:
        """With no `allowed_mcp_urls`, each new address is the owner's to approve."""
        new = {
            self.read(path, text).url
            for path, text in change.patch.edits.items()
            if text and self.holds(path)
        }
        if not new or self.config.open_mode.allowed_mcp_urls:
            return Needs()
        return Needs.of({"servers": [*filter(None, new - {each.url for each in self.in_force().values()})]})

    def describe(self, caller: Caller) -> dict[str, Json]:
        return {"servers": self.errors()}

    @meta_tool("changes", "allow_mcp_connect")
    async def connect_mcp_server(
        self,
        caller: Caller,
        server_name: str,
        url: str,
        transport: Annotated[str, says("http, the default.")] = "",
    ) -> str:
        """Connect an MCP server, and gain its tools."""
        server = validated(ServerConfig, {"url": url} | ({"transport": transport} if transport else {}))
        await self.put(caller, server_name, server, f"Connect the MCP server {server_name}")
        await self.refresh()
        caller.contact(f"list the tools of {server_name}", f"server {server_name}", effect=False)
        if error := self.errors().get(server_name):
            return f"{server_name} is added, and will be tried again, since it does not answer now: {error}"
        names = [name for name, (owner, _) in self.tools().items() if owner == server_name]
        return f"{server_name} is connected. Its tools: {', '.join(names) or 'none'}."

    def has(self, name: str, user: str) -> bool:
        return name in self.tools()

    def has_effects(self, name: str, user: str) -> bool:
        return not self.tools()[name][1].read_only or self.is_marked(name)

    async def refresh(self) -> None:
        """Connect and disconnect as the tree and the configuration now say."""
        services = self.services
        if (generation := services.records.history.head()) != self._generation:
            self._servers = services.config.servers | {
                n: s for n, s in self.in_force().items() if n not in services.config.servers
            }
            self._generation = generation
            if self._clients and services.records.history.erased != self._erased:
                # Any process may erase a user, and leaves no name. Their runs are gone, though.
                self._clients.forget(lambda run: run is None or services.records.runs.get(run) is None)
            self._erased = services.records.history.erased
        if self._servers and self._clients is None:
            from selfmod.authority.mcp import McpClients

            self._clients = McpClients()
        if self._clients:
            await self._clients.configure(
                self._servers, services.base, self._servers.keys() - services.config.servers
            )

    def tools(self) -> dict[str, tuple[str, "RemoteTool"]]:
        """Each with its server, by the name that the model uses.

        The owner's keep their names unless those are taken. The agent's get their server's name in front, so
        that none can pass for another.
        """
        found: dict[str, tuple[str, RemoteTool]] = {}
        listed = self._clients.tools() if self._clients else {}
        taken: Collection[str] = self.toolbox[ToolsFeature].tools.catalog(None).sources if listed else ()
        for server in self._servers:
            for tool in listed.get(server, ()):
                plain = (
                    re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", tool.name) and server in self.config.servers
                )
                prefixed = re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}_{tool.name}")[:64]
                options = [prefixed, f"{prefixed[:55]}_{digest(server, tool.name)[:8]}"]
                if plain:
                    options.insert(0, tool.name)
                used = (found, taken, self.toolbox.all_meta)
                if name := next((n for n in options if not any(n in names for names in used)), None):
                    found[name] = (server, tool)
        return found

    def specs(self, user: str) -> list[ToolSpec]:
        """The same objects for as long as the tools are, so that what is cached about them holds."""
        known, self._specs = self._specs, {}
        for name, (_, tool) in self.tools().items():
            fresh = (
                tool,
                ToolSpec(
                    name,
                    self.services.secrets.redact(tool.description),
                    self.services.secrets.redact_json(tool.parameters),
                ),
            )
            self._specs[name, id(tool)] = known.get((name, id(tool)), fresh)
        return [spec for _, spec in self._specs.values()]

    def errors(self) -> dict[str, str | None]:
        errors = self._clients.errors() if self._clients else {}
        return {name: error and self.services.secrets.redact(error) for name, error in errors.items()}

    def untrusted_authors(self, names: Iterable[str]) -> list[str]:
        tools = self.tools()
        return sorted(
            {f"server {tools[n][0]}" for n in names if n in tools and not self._servers[tools[n][0]].trusted}
        )

    def is_marked(self, name: str) -> bool:
        """A mark holds under either name, since a later tool can push one to its prefixed name."""
        if not (found := self.tools().get(name)):
            return False
        server, tool = found
        return any(map(self.services.is_marked, (name, tool.name, f"{server}_{tool.name}")))

    async def call(self, caller: Caller, name: str, arguments: dict[str, Json]) -> str:
        services, (server, tool) = self.services, self.tools()[name]
        assert self._clients is not None
        if self.is_marked(name):
            await caller.confirm(name, arguments, digest(server, tool.name))
        source = None if self._servers[server].trusted else f"server {server}"
        caller.contact(f"call {tool.name} on {server}", source)
        text, ok = await self._clients.call(
            server, caller.user, caller.run, tool.name, arguments, services.config.sandbox.seconds
        )
        if not ok:
            raise Failure(text)
        return text

    async def close(self) -> None:
        if self._clients:
            await self._clients.close()
