"""Limits on how many connections are open, and how long one may stay silent."""

import asyncio
import resource

from uvicorn.protocols.http.h11_impl import H11Protocol

HEADER_SECONDS: float = 20
MAX_CONNECTIONS = 10_000

_FULL = (
    b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nRetry-After: 1\r\nContent-Type: application/json\r\n\r\n"
    b'{"error": {"type": "unavailable", "message": "This server has its limit of %d connections open."}}'
)


class Connection(H11Protocol):
    """uvicorn alone would wait for a request without end, and use up the files that the store needs."""

    _silence: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        if len(self.connections) > (
            limit := min(MAX_CONNECTIONS, files // 2) if files > 0 else MAX_CONNECTIONS
        ):
            transport.write(_FULL % limit)
            transport.close()
        else:
            self._await_request()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._await_request()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._silence:
            self._silence.cancel()
        super().connection_lost(exc)

    def _await_request(self) -> None:
        if self._silence:
            self._silence.cancel()
        self._silence = self.loop.call_later(HEADER_SECONDS, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()
