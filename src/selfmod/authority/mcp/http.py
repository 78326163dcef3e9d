"""The transport to an MCP server at a URL. It checks addresses and sizes; the SDK keeps redirects within an origin."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client

from selfmod.authority.mcp.limits import MAX_MESSAGE_BYTES, Pace, ServerError
from selfmod.authority.pinned_address import resolve, send_pinned
from selfmod.core.config.servers import ServerConfig
from selfmod.core.hosts import may_connect, normalize_host


@asynccontextmanager
async def over_http(
    config: ServerConfig, public_only: bool, lose: Callable[[str], None]
) -> AsyncIterator[tuple[Any, Any]]:
    headers = httpx2.Headers({name: value.get_secret_value() for name, value in config.headers.items()})
    if config.bearer_token:
        headers["Authorization"] = f"Bearer {config.bearer_token.get_secret_value()}"
    headers["Accept-Encoding"] = "identity"
    # Loading the certificates takes a while.
    inner = await asyncio.to_thread(httpx2.AsyncHTTPTransport)
    transport, timeout = _Guard(inner, public_only, lose), httpx2.Timeout(10, read=None)
    async with (
        httpx2.AsyncClient(transport=transport, headers=headers, timeout=timeout) as client,
        streamable_http_client(
            config.url or "", http_client=client, max_sse_event_size=MAX_MESSAGE_BYTES
        ) as streams,
    ):
        yield streams


def reachable(host: str, port: int, addresses: Iterable[str]) -> list[str]:
    """The addresses of `host` that an agent may reach: public ones, and one that the host itself spells out."""
    return [address for address in addresses if may_connect(address, port, [normalize_host(host)])]


class _Guard(httpx2.AsyncBaseTransport):
    def __init__(
        self, inner: httpx2.AsyncBaseTransport, public_only: bool, lose: Callable[[str], None]
    ) -> None:
        self._inner, self._public_only, self._lose = inner, public_only, lose
        self._pace = Pace()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            # Saying goodbye must not hold up a shutdown.
            async with asyncio.timeout(2 if request.method == "DELETE" else None):
                send = self._send_checked if self._public_only else self._inner.handle_async_request
                response = await send(request)
        except (httpx2.TransportError, OSError) as error:
            self._lose(f"it cannot be reached: {str(error).removesuffix('.') or type(error).__name__}")
            raise
        if response.headers.get("content-encoding", "identity") != "identity":
            await response.aclose()
            raise ServerError("it sent a compressed reply, which was not asked for")
        if response.status_code == 404 and "mcp-session-id" in request.headers and request.method == "POST":
            self._lose("it has forgotten the connection, as after a restart")
        if response.status_code in (401, 403) and request.method == "POST":
            self._lose(f"it answered {response.status_code}. Check its bearer_token or headers")
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        events = response.is_success and response.headers.get("content-type", "").startswith(
            "text/event-stream"
        )
        response.stream = _Body(response.stream, events, self._pace, self._lose)
        return response

    async def _send_checked(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        host, port = url.raw_host.decode(), url.port or (443 if url.scheme == "https" else 80)
        if not (addresses := reachable(host, port, await resolve(host, port))):
            raise ServerError(f"{host} has no public address. Only the owner can add such a server")
        return await send_pinned(self._inner, request, host, addresses)

    async def aclose(self) -> None:
        await self._inner.aclose()


class _Body(httpx2.AsyncByteStream):
    """A response's body, limited in size and rate. A stream of events has no end, so the SDK bounds each event."""

    def __init__(
        self, inner: httpx2.AsyncByteStream, events: bool, pace: Pace, lose: Callable[[str], None]
    ) -> None:
        self._inner, self._events, self._pace, self._lose = inner, events, pace, lose

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._inner:
            if (size := size + len(chunk)) > MAX_MESSAGE_BYTES and not self._events:
                self._lose(reason := f"it sent a message of more than {MAX_MESSAGE_BYTES:,} bytes")
                raise ServerError(reason)
            yield chunk
            await self._pace.admit(max(1, chunk.count(b"\ndata:") if self._events else 0), len(chunk))

    async def aclose(self) -> None:
        await self._inner.aclose()
