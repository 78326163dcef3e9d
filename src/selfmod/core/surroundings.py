"""What an agent is wired to: triggers, MCP servers, child processes and a mission."""

import posixpath
from datetime import UTC, datetime
from typing import Annotated, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from selfmod.core.cases import digest
from selfmod.core.cron import fires
from selfmod.core.hosts import normalize_host
from selfmod.core.names import DEFAULT_USER
from selfmod.core.section import Count, EventHistory, Name, Section, Word

# The first key of each type is the one that it needs.
TRIGGER_KEYS = {
    "cron": ("cron_expression", "cron_timezone"),
    "webhook": ("webhook_path", "hmac_secret", "signature_scheme"),
    "file_watch": ("watch_path", "watch_patterns", "watch_events", "watch_debounce_seconds"),
    "event": ("event_type", "event_source"),
    "message": ("topic",),
}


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


def _hook_path(path: str) -> str:
    return "/" + path.strip("/")


class TriggerConfig(Section):
    """`task` is what to do when it fires. `user` is whose runs those are."""

    type: Literal["cron", "webhook", "file_watch", "event", "message"]
    id: Name | None = None
    task: str = Field(default="", max_length=10_000)
    user: Annotated[Word, Field(max_length=200)] = DEFAULT_USER
    trusted: bool = False
    event_history: EventHistory | None = None
    cron_expression: Word | None = None
    cron_timezone: Word = "UTC"
    webhook_path: (
        Annotated[str, Field(pattern=r"^/?[\w-]+(/[\w-]+)*/?$", max_length=200), AfterValidator(_hook_path)]
        | None
    ) = None
    hmac_secret: Annotated[SecretStr, Field(min_length=4)] | None = None
    signature_scheme: Literal["generic", "github", "stripe"] = "generic"
    watch_path: Word | None = None
    watch_patterns: tuple[Word, ...] = ("*",)
    watch_events: tuple[Literal["created", "modified", "deleted"], ...] = ("created", "modified")
    watch_debounce_seconds: float = Field(default=0.5, ge=0, le=3600)
    event_type: Word | None = None
    event_source: Word | None = None
    topic: Word | None = None

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        own = TRIGGER_KEYS[self.type]
        others = {key for keys in TRIGGER_KEYS.values() for key in keys} - {*own}
        if stray := self.model_fields_set & others:
            raise ValueError(
                f"{min(stray)} is not a key of a {self.type} trigger, whose keys are {', '.join(own)}"
            )
        if getattr(self, own[0]) is None:
            raise ValueError(f"a {self.type} trigger needs {own[0]}")
        if self.cron_expression and not any(
            fires(self.cron_expression, self.cron_timezone, datetime.now(UTC))
        ):
            raise ValueError(f"{self.cron_expression!r} never fires")
        return self

    @property
    def key(self) -> str:
        """Its id, or one that follows from what it listens for."""
        listens = [getattr(self, key) for key in TRIGGER_KEYS[self.type] if key != "hmac_secret"]
        task = "" if self.type == "webhook" else self.task
        return self.id or f"{self.type}-{digest(listens, self.user, task)[:8]}"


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


class ChildConfig(Section):
    """All that an agent may say about a process that it spawns. The rest is its own configuration."""

    user: Word
    instructions: str = Field(min_length=1)
    model: Word | None = None
    execution_mode: Literal["strict", "open"] = "strict"
    triggers: tuple[TriggerConfig, ...] = ()


class MissionConfig(Section):
    """0 means no limit."""

    enabled: bool = True
    objective: str = Field(min_length=1, max_length=20_000)
    success_criteria: str = Field(default="", max_length=20_000)
    eval_model: Word | None = None
    eval_every: int = Field(default=1, ge=1)
    max_invocations: Count = 0
    timeout_hours: float = Field(default=0, ge=0, le=1_000_000)
