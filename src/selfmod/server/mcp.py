"""The MCP server, which offers an agent's tools and meta-tools. Its client is a model, and not the owner."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

import mcp.types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

from selfmod.core.errors import Refusal, SelfmodError
from selfmod.core.messages import Json, ToolSpec
from selfmod.core.model_phrases import REFUSED
from selfmod.runtime.process import AgentProcess

POLL_SECONDS = 1.0
INSTRUCTIONS = """\
These are the tools of a selfmod agent. They last from one conversation to the next.
If create_tool is listed, you can add your own: when a task needs exact computation or will come up again, write \
a typed Python function with a docstring and doctests. It is tested, versioned and run in a sandbox, where it \
reaches only the hosts and folders that it declares and the owner grants. Prefer an existing tool to a new one, and \
mend one with update_tool. To use a new tool at once, pass call_with, or use call_tool.
A refusal changes nothing and says what to mend. If a change waits for approval, tell the user: the owner decides \
with `selfmod pending` and `selfmod approve`."""

log = logging.getLogger("selfmod")


class Offer:
    """What a client may call."""

    def __init__(self, process: AgentProcess, user: str) -> None:
        self._process, self._user = process, user

    async def specs(self) -> list[ToolSpec]:
        return await self._process.offered(self._user, in_run=False)

    async def call(self, name: str, arguments: dict[str, Json]) -> tuple[str, bool]:
        try:
            result = await self._process.call(name, arguments, user=self._user, confirmed=False)
        except Refusal as refusal:
            return f"{REFUSED}{refusal}", False
        except SelfmodError as error:
            return str(error), False
        return result.text, result.ok


class _Handlers:
    def __init__(self, offer: Offer, specs: list[ToolSpec]) -> None:
        self._offer, self._announced = offer, specs
        self.bus = InMemorySubscriptionBus()
        self._tell_older_client: Callable[[], Awaitable[None]] | None = None

    async def initialized(self, context: ServerRequestContext[Any], _: object) -> None:
        """Only older clients shake hands. Current ones subscribe to the bus."""
        self._tell_older_client = context.session.send_tool_list_changed

    async def list_tools(self, context: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=spec.name,
                    description=spec.description,
                    input_schema=spec.parameters | {"type": "object"},
                )
                for spec in await self._offer.specs()
            ]
        )

    async def call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        text, ok = await self._offer.call(params.name, params.arguments or {})
        await self.announce()
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=not ok)

    async def announce(self) -> None:
        try:
            specs = await self._offer.specs()
        except SelfmodError as error:
            log.warning("The tools could not be listed: %s", error)
            return
        if specs != self._announced:
            self._announced = specs
            await self.bus.publish(ToolsListChanged())
            if self._tell_older_client:
                await self._tell_older_client()

    async def poll(self) -> None:
        """Other processes change the agent too."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await self.announce()


async def serve_stdio(process: AgentProcess, user: str) -> None:
    """Until the client closes stdin. Meanwhile the SDK sends any stray output to stderr."""
    async with stdio_server() as (incoming, outgoing):
        offer = Offer(process, user)
        handlers = _Handlers(offer, await offer.specs())
        server: Server[Any] = Server(
            "selfmod",
            version=version("selfmod"),
            instructions=INSTRUCTIONS,
            on_list_tools=handlers.list_tools,
            on_call_tool=handlers.call_tool,
            on_subscriptions_listen=ListenHandler(handlers.bus),
        )
        server.add_notification_handler(
            "notifications/initialized", types.NotificationParams, handlers.initialized
        )
        options = server.create_initialization_options(NotificationOptions(tools_changed=True))
        polling = asyncio.create_task(handlers.poll())
        try:
            await server.run(incoming, outgoing, options)
        finally:
            polling.cancel()
