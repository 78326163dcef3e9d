"""Make one HTTP request for a tool, if its host, its address and its secrets are allowed."""

import asyncio
import functools
import logging
import ssl
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

from selfmod.authority.host_call_payloads import Failure, action_line, encode_base64, how_to_declare
from selfmod.authority.http_request import HttpRequest
from selfmod.authority.pinned_address import resolve, send_pinned
from selfmod.core.errors import Refusal
from selfmod.core.hosts import covers, is_public, may_connect, normalize_host
from selfmod.core.messages import Json
from selfmod.core.secrets import Secrets

if TYPE_CHECKING:
    import httpx2

MAX_REPLY_BYTES = 10_000_000

_ENCODINGS = ("gzip", "deflate")
_FRAMING = (b"content-length", b"content-encoding", b"transfer-encoding", b"connection", b"keep-alive")
_sending = ContextVar("sending", default=False)

# At the debug level, httpcore logs a reply's headers before they can be redacted.
logging.getLogger("httpcore2.http11").addFilter(lambda record: not _sending.get())


async def fetch(
    payload: Json,
    *,
    declared: Sequence[str],
    granted: Sequence[str],
    secrets: Secrets,
    seconds: float,
    before: Callable[[str, str], None],
) -> Json:
    """Return the reply or `{"error", "kind"}`, or raise `Refusal`. Redirects are the tool's to follow.

    `before(action, host)` is called once the checks have passed, and may raise to stop the request.
    """
    try:
        request = HttpRequest.read(payload)
        used = _check_host(request, declared, secrets)
        async with asyncio.timeout(seconds):
            addresses = await _addresses(request, granted, carries=used)
            filled = request.filled(secrets, used)
            before(action_line(f"{request.method} {request.url}", secrets), request.host)
            return await _send(filled, addresses, secrets)
    except Refusal as refusal:
        refusal.args = (secrets.redact(str(refusal)),)
        raise
    except TimeoutError:
        return Failure("timeout", f"{request.host} gave no complete reply in {seconds:g} s.").reply(secrets)
    except Failure as failure:
        return failure.reply(secrets)


def _check_host(request: HttpRequest, declared: Sequence[str], secrets: Secrets) -> list[str]:
    """Return the secrets that the request carries. This precedes the look-up, which itself tells a name."""
    wanted = f"{request.name}:{request.port}"
    if not any(covers(host, wanted) for host in declared):
        advice = how_to_declare("hosts", request.host)
        raise Refusal(f"The tool has not declared the host {request.host}. {advice}")
    used = request.secrets_used(secrets)
    for name in used:
        if not any(covers(host, wanted) for host in secrets.hosts(name)):
            raise Refusal(
                f"The secret {name} is bound to {', '.join(secrets.hosts(name)) or 'no host'}, so it cannot go "
                f"to {request.host}. Leave it out, or ask the owner to add that host to the secret's."
            )
    return used


async def _addresses(request: HttpRequest, granted: Sequence[str], carries: list[str]) -> list[str]:
    name = request.name.strip("[]")
    try:
        found = await resolve(name, request.port)
    except OSError as error:
        raise Failure("connection", f"The host {name} was not found ({error}). Check its spelling.") from None
    allowed = [address for address in found if may_connect(address, request.port, granted)]
    if not allowed:
        literal = normalize_host(found[0].partition("%")[0])
        raise Refusal(
            f"{request.host} is at {literal}, which is not a public address. "
            f"To reach it, ask the owner to grant the host {literal}:{request.port}."
        )
    if carries and request.scheme != "https":
        allowed = [address for address in allowed if not is_public(address)]
        if not allowed:
            raise Refusal(f"The secret {carries[0]} cannot cross the internet unencrypted. Use https://.")
    return allowed


@functools.cache
def _tls() -> ssl.SSLContext:
    import httpx2

    return httpx2.create_ssl_context()


async def _send(request: HttpRequest, addresses: list[str], secrets: Secrets) -> Json:
    tls = await asyncio.to_thread(_tls)  # also takes the slow import off the loop
    import httpx2

    own = [(b"Host", request.host.encode()), (b"Accept-Encoding", ", ".join(_ENCODINGS).encode())]
    message = httpx2.Request(
        request.method,
        httpx2.URL(scheme=request.scheme, host=addresses[0], port=request.port),
        headers=[*own, *request.headers],
        content=request.body,
        extensions={"target": request.target},
    )
    token = _sending.set(True)
    try:
        # A bare transport has no proxy, cookies, netrc or redirects, and its connection ends with it.
        async with httpx2.AsyncHTTPTransport(verify=tls) as transport:
            response = await send_pinned(transport, message, request.name.strip("[]"), addresses)
            try:
                return _reply(request, response, await _read(request, response), secrets)
            finally:
                await response.aclose()
    except (httpx2.HTTPError, OSError) as error:
        reason = secrets.redact(str(error))[:500] or type(error).__name__
        raise Failure("connection", f"The request to {request.host} failed: {reason}") from None
    finally:
        _sending.reset(token)


async def _read(request: HttpRequest, response: "httpx2.Response") -> bytes:
    # What cannot be unpacked cannot be redacted, and nested layers could keep the decoder busy without end.
    if response.headers.get("content-encoding", "").lower() not in ("", "identity", "utf-8", *_ENCODINGS):
        raise Failure("connection", f"{request.host} replied in a Content-Encoding that was not asked for.")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            advice = "Ask for less at once, by page or with a Range header."
            raise Failure(
                "size", f"The reply from {request.host} is over {MAX_REPLY_BYTES:,} bytes. {advice}"
            )
    return bytes(body)


def _reply(request: HttpRequest, response: "httpx2.Response", body: bytes, secrets: Secrets) -> Json:
    def text(data: bytes) -> str:
        return secrets.redact_bytes(data).decode("latin-1")

    headers = [
        [text(name), text(value)] for name, value in response.headers.raw if name.lower() not in _FRAMING
    ]
    for header in headers:
        if header[0].lower() == "location":  # a redirect that keeps a key in its query can then be followed
            for name in secrets.names:
                header[1] = header[1].replace(secrets.mark(name), secrets.handle(name))
    body = secrets.redact_bytes(body)
    if request.method != "HEAD":
        headers.append(["Content-Length", str(len(body))])
    elif length := response.headers.get("content-length"):
        headers.append(["Content-Length", secrets.redact(length)])
    reason = text(response.extensions.get("reason_phrase", b""))
    return {
        "status": response.status_code,
        "reason": reason,
        "headers": headers,
        "body": encode_base64(body),
    }
