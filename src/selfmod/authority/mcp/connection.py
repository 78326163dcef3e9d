"""One connection to a server, from its handshake until it is lost."""

import asyncio
import json
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import mcp.types as types
from mcp import Client, MCPError
from mcp.client.subscriptions import Subscription

from selfmod.authority.mcp import limits
from selfmod.authority.mcp.http import over_http
from selfmod.authority.mcp.limits import RemoteTool, ServerError
from selfmod.authority.mcp.stdio import over_stdio
from selfmod.core.config.servers import ServerConfig
from selfmod.core.messages import Json
from selfmod.core.text import clip, well_formed

# The SDK logs a traceback for each fault of a server's. With no handler, Python would print them all.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Link:
    def __init__(
        self,
        name: str,
        config: ServerConfig,
        base: Path,
        public_only: bool,
        on_tools: Callable[[list[RemoteTool]], None],
    ) -> None:
        self._name, self._on_tools = name, on_tools
        self._stderr = bytearray()
        self._transport = (
            over_http(config, public_only, self._lose)
            if config.url
            else over_stdio(config, base, self._stderr, self._lose)
        )
        self._client: Client | None = None
        self._stale = asyncio.Event()
        self._fault: str | None = None
        self.was_up = False

    @property
    def is_up(self) -> bool:
        return self._client is not None and self._fault is None

    async def hold(self) -> str:
        """Connect, and follow the tool list. Returns the reason that the connection ended."""
        try:
            async with (
                asyncio.timeout(limits.CONNECT_SECONDS) as deadline,
                Client(
                    self._transport, message_handler=self._heard, cache=None, validate_tool_results=False
                ) as client,
            ):
                try:
                    await self._follow(client, deadline)
                finally:
                    self._client = None
        except Exception as error:
            self._lose(_reason(error))
        # A fault during the clean-up can take the place of a cancellation.
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError
        return self._why()

    async def call(self, tool: str, arguments: dict[str, Json], seconds: float) -> tuple[str, bool]:
        assert self._client is not None
        try:
            async with asyncio.timeout(seconds):
                # The client's own `call_tool` may send a call again; the session's does not.
                result = await self._client.session.call_tool(tool, arguments)
        except TimeoutError:
            problem = f"did not answer {tool} in {seconds:g} s. The call may still take effect."
        except Exception as error:
            if self._fault:
                problem = f"went down during {tool}, which may or may not have taken effect: {self._why()}"
            else:
                problem = f"failed on {tool}: {_reason(error)}"
        else:
            return _text_of(result), not result.is_error
        return f"The MCP server {self._name} {problem}", False

    async def _follow(self, client: Client, deadline: asyncio.Timeout) -> None:
        async with AsyncExitStack() as stack:
            offered = client.server_capabilities.tools
            if offered and offered.list_changed and client.session.discover_result:
                with suppress(MCPError):  # Its tools are of use even if it takes no subscription.
                    changes = await stack.enter_async_context(client.listen(tools_list_changed=True))
                    stack.callback(asyncio.create_task(self._watch(changes)).cancel)
            while not self._fault:
                self._stale.clear()
                tools = await _tools_of(client) if offered else []
                deadline.reschedule(None)
                self._client, self.was_up = client, True
                self._on_tools(tools)
                rested = asyncio.get_running_loop().time() + limits.RELIST_SECONDS
                await self._stale.wait()
                if not self._fault:
                    await asyncio.sleep(rested - asyncio.get_running_loop().time())
                    deadline.reschedule(asyncio.get_running_loop().time() + limits.CONNECT_SECONDS)

    async def _watch(self, changes: Subscription) -> None:
        """Current servers announce changes on a subscription."""
        with suppress(Exception):
            async for _ in changes:
                self._stale.set()
        self._lose("it closed the connection")

    async def _heard(self, message: object) -> None:
        """Older servers announce them unasked."""
        if isinstance(message, types.ToolListChangedNotification):
            self._stale.set()

    def _lose(self, reason: str) -> None:
        self._fault = self._fault or reason
        self._stale.set()

    def _why(self) -> str:
        said = self._stderr.decode(errors="replace").strip()
        return f"{self._fault}. Its stderr ends:\n{said}" if said else f"{self._fault}."


async def _tools_of(client: Client) -> list[RemoteTool]:
    found: dict[str, RemoteTool] = {}
    cursor, count = None, 0
    for _ in range(limits.MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        if (count := count + len(page.tools)) > limits.MAX_TOOLS:
            raise ServerError(f"it lists more than {limits.MAX_TOOLS} tools")
        for each in page.tools:
            read_only = bool(each.annotations and each.annotations.read_only_hint)
            if tool := limits.within_limits(each.name, each.description or "", each.input_schema, read_only):
                found.setdefault(tool.name, tool)
        if not (cursor := page.next_cursor):
            return [found[name] for name in sorted(found)]
    raise ServerError(f"its tool list has more than {limits.MAX_PAGES} pages")


def _text_of(result: types.CallToolResult) -> str:
    parts = [_described(block) for block in result.content]
    if result.structured_content is not None and not any(block.type == "text" for block in result.content):
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return well_formed(clip("\n".join(parts), limits.MAX_RESULT_CHARS))


def _described(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[link: {block.uri[:500]}]"
    if isinstance(block, types.EmbeddedResource):
        if isinstance(block.resource, types.TextResourceContents):
            return block.resource.text
        return f"[binary resource: {block.resource.uri[:500]}]"
    return f"[{block.type}: {block.mime_type[:100]}, about {len(block.data) * 3 // 4:,} bytes]"


def _reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return f"it did not answer in {limits.CONNECT_SECONDS} s"
    return well_formed(clip(str(error), 1000)).removesuffix(".") or type(error).__name__
