"""The settings of an MCP server."""

import posixpath
from typing import Annotated, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, SecretStr, model_validator

from selfmod.core.config.section import Section, Word
from selfmod.core.hosts import normalize_host


def normalize_url(text: str) -> str:
    """One spelling for each address, so that comparing two cannot be fooled by dots, case or a user name."""
    parts = urlsplit(text.strip())
    if (
        parts.scheme not in ("http", "https")
        or not parts.hostname
        or "@" in parts.netloc
        or "*" in parts.netloc
    ):
        raise ValueError("should be an http:// or https:// URL with no user name or wildcard")
    path = unquote(parts.path)
    if "\\" in text or not text.strip().isprintable() or {"..", "."} & {*path.split("/")} or "%" in path:
        raise ValueError("should be a URL with a plain path")
    host = normalize_host(parts.netloc).removesuffix({"http": ":80", "https": ":443"}[parts.scheme])
    return f"{parts.scheme}://{host}{parts.path or '/'}" + (f"?{parts.query}" if parts.query else "")


def url_covers(allowed: str, wanted: str) -> bool:
    """The same scheme, host and port, and a path at or below the allowed one. Both are normalized."""
    a, b = urlsplit(allowed), urlsplit(wanted)
    below = posixpath.join(b.path, "").startswith(posixpath.join(a.path, ""))
    return a[:2] == b[:2] and below and a.query in ("", b.query)


class ServerConfig(Section):
    """An MCP server: either at a `url`, or a `command` that the host starts."""

    url: Annotated[str, AfterValidator(normalize_url)] | None = None
    transport: Literal["http", "streamable-http", "streamable_http", "stdio"] | None = None
    headers: dict[str, SecretStr] = {}
    bearer_token: SecretStr | None = None
    command: Word | None = None
    args: tuple[str, ...] = ()
    env: dict[str, SecretStr] = {}
    cwd: Word | None = None
    shared: bool = False
    trusted: bool = False

    @model_validator(mode="after")
    def _one_way_to_reach_it(self) -> Self:
        if (self.url is None) == (self.command is None):
            raise ValueError("should have either `url` or `command`")
        if self.transport and (self.transport == "stdio") != (self.url is None):
            raise ValueError(
                f"the transport {self.transport} does not go with `{'url' if self.url else 'command'}`"
            )
        if stray := self.model_fields_set & (
            {"args", "env", "cwd"} if self.url else {"headers", "bearer_token"}
        ):
            raise ValueError(f"{min(stray)} does not go with `{'url' if self.url else 'command'}`")
        return self

    def credentials(self) -> list[str]:
        """The values that must not be shown."""
        named = self.headers | self.env
        words = ("KEY", "TOKEN", "SECRET", "PASSWORD", "AUTH", "COOKIE")
        hidden = [value for name, value in named.items() if any(word in name.upper() for word in words)]
        values = (
            each.get_secret_value().removeprefix("Bearer ") for each in (*hidden, self.bearer_token) if each
        )
        return [value for value in values if len(value) >= 8]
