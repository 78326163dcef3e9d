"""Sends an HTTP request to the very address that was checked, so that a second DNS look-up cannot give another."""

import asyncio
import socket
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import httpx2

_NEXT_ADDRESS_SECONDS = 5


async def resolve(name: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(name, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


async def send_pinned(
    transport: "httpx2.AsyncBaseTransport", request: "httpx2.Request", name: str, addresses: Sequence[str]
) -> "httpx2.Response":
    """The response from the first of `addresses` that takes a connection. Its certificate must be for `name`."""
    import httpx2

    address, *others = addresses
    default_timeout = {"connect": _NEXT_ADDRESS_SECONDS if others else None}
    pinned = httpx2.Request(
        request.method,
        request.url.copy_with(host=address),
        headers=request.headers,
        stream=request.stream,
        extensions={"timeout": default_timeout, **request.extensions, "sni_hostname": name},
    )
    try:
        return await transport.handle_async_request(pinned)
    except (httpx2.ConnectError, httpx2.ConnectTimeout):  # Nothing has been sent.
        if not others:
            raise
    return await send_pinned(transport, request, name, others)
