"""An MCP server on the SDK: over stdio as a script, and over HTTP with `Hosted`."""

import asyncio
import os
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("test", log_level="CRITICAL")


@server.tool()
def echo(text: str) -> str:
    return text


@server.tool()
async def hang() -> str:
    await asyncio.Event().wait()
    return ""


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: "here", name="grown")
    await ctx.notify_tools_changed()
    return "grew"


@server.tool()
def token(ctx: Context) -> str:
    return ctx.request_context.request.headers.get("authorization", "none")


@server.tool()
def pid() -> str:
    return str(os.getpid())


class Hosted:
    """The server on a loopback port of its own, which refuses connections until `start`."""

    def __init__(self):
        self.port = 0
        self._bind()
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self._task = None

    def _bind(self):
        self.socket = socket.socket()
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(("127.0.0.1", self.port))
        self.port = self.socket.getsockname()[1]

    async def start(self):
        config = uvicorn.Config(
            server.streamable_http_app(), log_level="critical", timeout_graceful_shutdown=0
        )
        self._uvicorn = uvicorn.Server(config)
        self.socket.listen()
        self._task = asyncio.create_task(self._uvicorn.serve([self.socket]))
        while not self._uvicorn.started:
            await asyncio.sleep(0.01)

    async def stop(self):
        if self._task:
            self._uvicorn.should_exit = True
            await self._task
            self._task = None
            self._bind()


if __name__ == "__main__":
    sys.exit(server.run())
