"""The HTTP server: its socket, uvicorn, and a shutdown in order of requests, streams and runs."""

import asyncio
import errno
import ipaddress
import socket
from collections.abc import AsyncIterator, Generator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import uvicorn

from selfmod.core.errors import ConfigError
from selfmod.runtime.runtime import AgentRuntime
from selfmod.server.app import build_app
from selfmod.server.auth import Tokens
from selfmod.server.connection_limits import Connection
from selfmod.server.state import ServerState

LAST_WORDS_SECONDS = 2


def listen(host: str, port: int) -> socket.socket:
    listener = None
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)  # With no protocol, asyncio leaves Nagle's delay on.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen(2048)
    except (OSError, UnicodeError) as error:
        if listener:
            listener.close()
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ConfigError(f"Port {port} is in use. Stop what uses it, or pass another --port.") from None
        cause = getattr(error, "strerror", None) or "it is not an address"
        raise ConfigError(
            f"Cannot listen on {host!r}, port {port}: {cause}. Check --host and --port."
        ) from None
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_local(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0].removeprefix("::ffff:")).is_loopback


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Generator[None, None, None]:
        """Signals are the caller's, who has runs to drain."""
        yield


@asynccontextmanager
async def serving(
    runtime: AgentRuntime,
    tokens: Tokens,
    listener: socket.socket,
    drain: float = 0,
    hurry: asyncio.Event | None = None,
    folders: Sequence[Path] = (),
) -> AsyncIterator[ServerState]:
    """Serve a runtime that has started, and stop it on leaving. `hurry` cuts the drain short.

    New agents' manifests go into the first of `folders`.
    """
    state = ServerState(runtime, folders)
    config = uvicorn.Config(
        build_app(state, tokens, is_local(listener)),
        lifespan="off",
        http=Connection,
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=int(drain) + LAST_WORDS_SECONDS,
    )
    server = _Server(config)
    answering = asyncio.create_task(server.serve([listener]))
    try:
        yield state
    finally:
        state.closing = server.should_exit = True
        state.live_events.end_streams()
        try:
            await _drain(runtime, drain, hurry or asyncio.Event())
        finally:
            await asyncio.wait([answering], timeout=LAST_WORDS_SECONDS)
            for connection in list(server.server_state.connections):  # Clients that do not read.
                connection.transport.abort()
            await asyncio.gather(answering, state.live_events.close())


async def _drain(runtime: AgentRuntime, seconds: float, hurry: asyncio.Event) -> None:
    processes = runtime.list_processes()
    draining, hurried = asyncio.create_task(runtime.stop_all(seconds)), asyncio.create_task(hurry.wait())
    await asyncio.wait([draining, hurried], return_when=asyncio.FIRST_COMPLETED)
    hurried.cancel()
    if not draining.done():
        await asyncio.gather(*(process.stop() for process in processes))
    await draining
