"""One attempt at a request to a Chat Completions server.

Such servers are often close by and quick. Going through pydantic-ai and OpenAI's SDK would add a second to each
start, and more to each request than all the rest of a step takes.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from urllib.request import getproxies, proxy_bypass

import aiohttp
from pydantic_core import from_json, to_json
from yarl import URL

from selfmod.core.events import Emit
from selfmod.core.identity_cache import IdentityCache
from selfmod.core.messages import Json, Message, Reply, Request, ToolResult, ToolSpec, Usage
from selfmod.models.hosted import endpoint
from selfmod.models.hosted.chat_chunks import Chunks, sent_back
from selfmod.models.hosted.failures import Failures, Fault, Kind
from selfmod.models.hosted.retries import Patience
from selfmod.models.hosted.sanitize import arguments_of, encodable, fit, framed, text_of
from selfmod.models.hosted.schemas import acceptable
from selfmod.models.hosted.spec import Spec
from selfmod.models.hosted.stream_end import tokens_used

MAX_ERROR_BYTES = 100_000
_USER = b'{"role":"user","content":"'
_KINDS: dict[int, Kind] = {
    401: "key",
    402: "quota",
    403: "key",
    404: "missing",
    408: "timeout",
    409: "passing",
    429: "rate",
}


class ChatClient:
    """A client of one Chat Completions server. Making one connects to nothing."""

    def __init__(self, name: str, spec: Spec, patience: Patience) -> None:
        self._name, self._patience, self._is_ollama = name, patience, spec.provider == "ollama"
        variable = "OLLAMA_API_KEY" if self._is_ollama else "OPENAI_API_KEY"
        endpoint.check(spec.provider, [variable], os.environ)
        base = URL(
            endpoint.ollama_url(os.environ) if self._is_ollama else endpoint.openai_url(spec.id, os.environ)
        )
        self._url = (base.with_user(None) / "chat/completions").with_query(base.query)
        self._proxy = _proxy_for(base)
        self._headers = _headers(base, os.environ.get(variable), self._is_ollama)
        pull = f" To fetch it, run: ollama pull {spec.model}" if self._is_ollama else ""
        self.failures = Failures(spec, str(base), [variable], pull)
        self._maker = endpoint.maker(spec.id, str(base))
        self.window, self._price = (
            (endpoint.ollama_window(os.environ), None) if self._is_ollama else _listing(spec.model, str(base))
        )
        settings = {"model": spec.model, "stream": True, "stream_options": {"include_usage": True}}
        self._start = to_json(settings | ({"reasoning_effort": spec.effort} if spec.effort else {}))[:-1]
        self._message, self._tool = IdentityCache(self._encode), IdentityCache(_encode_tool)
        self._session: aiohttp.ClientSession | None = None

    async def ask(self, request: Request, emit: Emit, bill: Callable[[Usage], None]) -> Reply:
        """`bill` is told what the attempt cost, however it ends. Raises `Fault`."""
        chunks = Chunks(self._name, emit, self._patience)
        try:
            # On the session, the headers would also go to a proxy, unencrypted.
            async with self._open().post(
                self._url,
                data=self._body(request),
                headers=self._headers,
                proxy=self._proxy,
                allow_redirects=False,
            ) as response:
                if response.status != 200:
                    raise await _refusal(response)
                if response.content_type in ("text/html", "application/json"):
                    raise Fault("other", f"it sent {response.content_type}, and no stream of events")
                async for data in response.content.iter_any():
                    chunks.feed(data)
            return chunks.reply(self._maker)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Fault("unreachable", getattr(error, "os_error", "no answer")) from None
        # Its text has the URL, which may be a proxy's, with a password.
        except aiohttp.ClientResponseError as error:
            raise Fault("other", error.message, error.status) from None
        except TimeoutError:
            raise Fault("timeout") from None
        except aiohttp.ClientError as error:
            raise Fault("passing", type(error).__name__) from None
        finally:
            given, made, cached = chunks.tokens
            if (used := tokens_used(request, given, made, chunks.written)).input_tokens:
                dollars = self._price(used.input_tokens, used.output_tokens, cached) if self._price else 0.0
                bill(replace(used, dollars=dollars, unpriced=not (self._price or self._is_ollama)))

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    def _open(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                # Many servers drop a connection that has been idle for 5 s.
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
                timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=self._patience.silence),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        return self._session

    def _body(self, request: Request) -> bytes:
        """Each message and tool is encoded once, however often it is sent."""
        messages: list[bytes] = []
        for message in framed(request.messages):
            encoded = self._message(message)
            if encoded.startswith(_USER) and messages and messages[-1].startswith(_USER):
                # Some chat templates refuse two messages of the user's in a row.
                encoded = messages.pop().removesuffix(b'"}') + rb"\n\n" + encoded.removeprefix(_USER)
            messages.append(encoded)
        if request.system.strip():
            messages.insert(0, to_json({"role": "system", "content": encodable(request.system)}))
        tools = b',"tools":[%b]' % b",".join(map(self._tool, request.tools)) if request.tools else b""
        return b'%b%b,"messages":[%b]}' % (self._start, tools, b",".join(messages))

    def _encode(self, message: Message) -> bytes:
        if isinstance(message, ToolResult):
            # The format has no field for a failure.
            content = text_of(message) if message.ok else to_json({"error": text_of(message)}).decode()
            return to_json({"role": "tool", "tool_call_id": fit(message.call_id, 40), "content": content})
        if not isinstance(message, Reply):
            return to_json({"role": "user", "content": text_of(message)})
        thinking, extras = sent_back(message, self._maker)
        calls = [
            {
                "id": fit(call.id, 40),
                "type": "function",
                "function": {"name": fit(call.name, 64), "arguments": to_json(arguments_of(call)).decode()},
                **extra,
            }
            for call, extra in zip(message.calls, extras, strict=True)
        ]
        reply: dict[str, Json] = {
            "role": "assistant",
            "content": encodable(message.text) if message.text.strip() else None,
        }
        return to_json(reply | thinking | ({"tool_calls": calls} if calls else {}))


def _encode_tool(tool: ToolSpec) -> bytes:
    tool = acceptable(tool)
    return to_json({"type": "function", "function": vars(tool)})


def _proxy_for(url: URL) -> str | None:
    """aiohttp would look this up again for each request, in a thread."""
    proxy = getproxies().get(url.scheme) or getproxies().get("all")
    if not proxy or proxy_bypass(f"{url.host}:{url.port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _headers(base: URL, key: str | None, is_ollama: bool) -> dict[str, str]:
    named = (
        {} if is_ollama else {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
    )
    headers = {header: os.environ[name].strip() for header, name in named.items() if os.environ.get(name)}
    if base.user or base.password:
        headers["Authorization"] = aiohttp.encode_basic_auth(base.user or "", base.password or "")
    elif key:
        headers["Authorization"] = f"Bearer {key}"
    return headers | {"Content-Type": "application/json", "Accept": "text/event-stream"}


def _listing(model: str, url: str) -> tuple[int, Callable[[int, int, int], float] | None]:
    """The model's window, and its price from the tokens in, out and cached. An unknown address counts as OpenAI's."""
    import genai_prices

    for provider in ((None, url), ("openai", None)):
        with suppress(LookupError):
            seller, listed = genai_prices.data_snapshot.get_snapshot().find_provider_model(
                model, None, *provider
            )
            break
    else:
        return endpoint.DEFAULT_WINDOW, None

    def price(given: int, made: int, cached: int) -> float:
        usage = genai_prices.Usage(
            input_tokens=given, output_tokens=made, cache_read_tokens=min(cached, given)
        )
        return float(listed.calc_price(usage, seller).total_price)

    return listed.context_window or endpoint.DEFAULT_WINDOW, price


async def _refusal(response: aiohttp.ClientResponse) -> Fault:
    status, body = response.status, b""
    while len(body) < MAX_ERROR_BYTES and (more := await response.content.readany()):
        body += more
    said: Json = body.decode(errors="replace") or response.reason
    with suppress(ValueError):
        said = from_json(body)
    kind = _KINDS.get(status) or ("passing" if status >= 500 else "rejected" if status >= 400 else "other")
    wait = response.headers.get("Retry-After", "")
    seconds = float(wait) if wait.isascii() and wait.replace(".", "", 1).isdecimal() else None
    return Fault("quota" if b"insufficient_quota" in body else kind, said, status, seconds)
