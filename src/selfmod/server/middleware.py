"""The middleware that checks each request's host, token and body size before it is routed."""

import asyncio
import re
from collections.abc import Mapping

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from selfmod import AgentProcess
from selfmod.server.auth import Role, Tokens, may, names_loopback
from selfmod.server.errors import HttpError, explain
from selfmod.server.state import ServerState

MAX_HOOK_BYTES = AgentProcess.MAX_WEBHOOK_BYTES
MAX_BODY_BYTES = 16_000_000
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
MAX_VALUES = 200_000  # Each costs far more to parse than its bytes, and all agents wait meanwhile.
BODY_SECONDS = 60

_ALWAYS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]


class RequestGuard:
    """`aliases` maps a webhook's bare path to its full one. With `local`, the Host header must name loopback."""

    def __init__(
        self, app: ASGIApp, state: ServerState, tokens: Tokens, aliases: Mapping[str, str], local: bool
    ) -> None:
        self._app, self._state, self._tokens, self._aliases, self._local = app, state, tokens, aliases, local

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        headers = Headers(scope=scope)
        role = self._tokens.role_of(headers.get("authorization", ""))
        if scope["method"] == "POST" and (alias := self._aliases.get(scope["path"].rstrip("/"))):
            scope["path"] = alias
        scope.setdefault("state", {}).update(role=role, server=self._state)
        admitted = answered = False

        async def answer(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                # Closing is what keeps a refused body from being read to its end.
                more = _ALWAYS if admitted else [*_ALWAYS, (b"connection", b"close")]
                answered, message["headers"] = True, [*message.get("headers", ()), *more]
            await send(message)

        try:
            self._admit(scope, headers, role)
            body = await _read(receive, headers, _limit(scope["path"]))
            if _limit(scope["path"]) > MAX_HOOK_BYTES and _has_too_many_values(body):
                raise HttpError(413, "too_large", f"The body of a request may hold {MAX_VALUES:,} values.")
            if self._state.closing:
                raise HttpError(503, "stopping", "The server is stopping. Send this again once it is back.")
            admitted = True
            await self._app(scope, _replaying(body, receive), answer)
        except ClientDisconnect:
            return
        except Exception as error:
            fault = explain(error, role)
            if not answered:
                await fault.response()(scope, receive, answer)

    def _admit(self, scope: Scope, headers: Headers, role: Role) -> None:
        if self._local and not names_loopback(headers.get("host", "")):
            raise HttpError(421, "wrong_host", "The Host header must be localhost or a loopback address.")
        if may(role, scope["method"], scope["path"]):
            return
        if role == "chat":
            raise HttpError(
                403, "forbidden", "The chat token can only run tasks. This needs the owner token."
            )
        message = "Send a valid token, as `Authorization: Bearer TOKEN`."
        raise HttpError(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})


def _limit(path: str) -> int:
    return 0 if path == "/health" else MAX_HOOK_BYTES if path.startswith("/hooks/") else MAX_BODY_BYTES


async def _read(receive: Receive, headers: Headers, limit: int) -> bytes:
    too_large = HttpError(413, "too_large", f"The body of this request may hold {limit:,} bytes.")
    if int(headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while (message := await receive())["type"] == "http.request":
                body += message.get("body", b"")
                if len(body) > limit:
                    raise too_large
                if not message.get("more_body"):
                    return bytes(body)
    except TimeoutError:
        raise HttpError(408, "timeout", f"The body did not arrive within {BODY_SECONDS} seconds.") from None
    raise ClientDisconnect


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _has_too_many_values(body: bytes) -> bool:
    def marks(text: bytes) -> int:
        return sum(map(text.count, (b"{", b"[", b",")))

    # A comma within a string parts nothing. Each value may have a key, which is a string too.
    return marks(body) > MAX_VALUES and marks(_STRING.sub(b"", body, count=2 * MAX_VALUES + 2)) > MAX_VALUES
