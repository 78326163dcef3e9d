"""A tool's HTTP request: read from its payload, and with secrets filled in."""

import base64
import html
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import quote, quote_plus, urlsplit

from selfmod.authority.host_call_payloads import decode_base64
from selfmod.core.errors import Refusal
from selfmod.core.hosts import normalize_host
from selfmod.core.messages import Json
from selfmod.core.secrets import Secrets

_PORTS = {"http": 80, "https": 443}
_MAX_HEAD_CHARS = 60_000
_TOKEN = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,200}")
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
# These say where a message goes, where it ends or how it is packed, which is the host's business.
_RESERVED = """
    host content-length transfer-encoding connection keep-alive upgrade te trailer expect accept-encoding
    proxy-authorization proxy-connection
"""


@dataclass(frozen=True, repr=False)
class HttpRequest:
    """A tool's HTTP request. `name` is a normalized host without a port. `target` is the path and query."""

    method: str
    scheme: str
    name: str
    port: int
    target: bytes
    headers: tuple[tuple[bytes, bytes], ...]
    body: bytes

    @classmethod
    def read(cls, payload: Json) -> "HttpRequest":
        match payload:
            case {"method": str(method), "url": str(url)} if _TOKEN.fullmatch(method):
                headers = _read_headers(payload.get("headers") or [])
            case _:
                raise Refusal("An HTTP request needs a `method`, such as GET, and a `url`.")
        if method.upper() in ("CONNECT", "TRACE"):
            raise Refusal(f"A tool cannot send {method} requests. Use GET, POST or the like.")
        if len(url) + sum(len(name + value) for name, value in headers) > _MAX_HEAD_CHARS:
            raise Refusal(f"The URL and headers exceed {_MAX_HEAD_CHARS:,} bytes. Send the data in the body.")
        return cls(method.upper(), *_read_url(url), headers, decode_base64(payload, "body"))

    @property
    def host(self) -> str:
        """As a Host header or a tool's header would spell it."""
        return self.name if self.port == _PORTS[self.scheme] else f"{self.name}:{self.port}"

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.host}{self.target.decode()}"

    def secrets_used(self, secrets: Secrets) -> list[str]:
        """The secrets whose handle or value is anywhere in the request."""
        if not secrets:
            return []
        parts = [self.method.encode(), self.url.encode(), self.body]
        for name, value in self.headers:
            parts += [name, value, _basic(name, value) or b""]
        whole = b"\0".join(parts)
        raw = secrets.values_in(whole)
        return [name for name in secrets.names if name in raw or secrets.handle(name).encode() in whole]

    def filled(self, secrets: Secrets, names: list[str]) -> "HttpRequest":
        if not names:
            return self
        values = {secrets.handle(name).encode(): secrets.reveal(name) for name in names}
        handles = re.compile(b"|".join(map(re.escape, values)))

        def fill(data: bytes, escape: Callable[[str], str] = str) -> bytes:
            return handles.sub(lambda match: escape(values[match[0]]).encode(), data)

        def fill_header(name: bytes, value: bytes) -> bytes:
            if (credentials := _basic(name, value)) and handles.search(credentials):
                return b"Basic " + base64.b64encode(fill(credentials))
            if _CONTROL.search(value := fill(value).strip()):
                raise Refusal(
                    f"The secret in the header {name.decode()} has a line break or a control character, which a "
                    "header cannot hold. Send it in the body, or ask the owner to check its value."
                )
            return value

        return replace(
            self,
            target=fill(self.target, lambda value: quote(value, safe="")),
            headers=tuple((name, fill_header(name, value)) for name, value in self.headers),
            body=fill(self.body, self._body_escape()),
        )

    def _body_escape(self) -> Callable[[str], str]:
        kind = next((value.lower() for name, value in self.headers if name.lower() == b"content-type"), b"")
        kind = kind.partition(b";")[0]
        # urllib calls every body a form unless it is told otherwise.
        start = b"" if kind.startswith(b"text/") else self.body.lstrip()[:1]
        if b"json" in kind or start in (b"{", b"["):
            return lambda value: json.dumps(value)[1:-1]
        if b"xml" in kind or start == b"<":
            return html.escape
        return quote_plus if b"urlencoded" in kind else str


def _read_url(url: str) -> tuple[str, str, int, bytes]:
    try:
        parts = urlsplit(url)
        if parts.scheme not in _PORTS:
            raise ValueError("It must start with http:// or https://.")
        if "@" in parts.netloc:
            raise ValueError("Send a user name and password in an Authorization header instead.")
        if "*" in (host := normalize_host(parts.netloc)):
            raise ValueError("Its host must be one name, without a *.")
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        target = quote(target, safe="%/?:@!$&'()*+,;=[]|")
        name = host.rpartition(":")[0] if parts.port else host
        return parts.scheme, name, parts.port or _PORTS[parts.scheme], target.encode()
    except ValueError as error:
        raise Refusal(f"The URL cannot be used. {str(error)[:400]}") from None


def _read_headers(pairs: Json) -> tuple[tuple[bytes, bytes], ...]:
    headers = []
    for pair in pairs if isinstance(pairs, list) else [None]:
        match pair:
            case [str(name), str(value)] if _TOKEN.fullmatch(name):
                data = value.encode("latin-1" if max(value, default="") <= "\xff" else "utf-8", "replace")
            case _:
                raise Refusal("Each header must be a pair of a name, such as Accept, and a text.")
        if _CONTROL.search(data):
            raise Refusal(f"The header {name} has a line break or a control character. Remove it.")
        if name.lower() not in _RESERVED.split():
            headers.append((name.encode(), data.strip()))
    return tuple(headers)


def _basic(name: bytes, value: bytes) -> bytes | None:
    """The user name and password, if this is an `Authorization: Basic` header."""
    scheme, _, encoded = value.partition(b" ")
    if (name.lower(), scheme.lower()) != (b"authorization", b"basic"):
        return None
    try:
        return base64.b64decode(encoded.strip(), validate=True)
    except ValueError:
        return None
