"""The settings of a trigger, and of a child process, which may have triggers."""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from selfmod.core.config.cron import fires
from selfmod.core.config.section import EventHistory, Name, Section, Word
from selfmod.core.digest import digest
from selfmod.core.names import DEFAULT_USER

# The first key of each type is the one that it needs.
TRIGGER_KEYS = {
    "cron": ("cron_expression", "cron_timezone"),
    "webhook": ("webhook_path", "hmac_secret", "signature_scheme"),
    "file_watch": ("watch_path", "watch_patterns", "watch_events", "watch_debounce_seconds"),
    "event": ("event_type", "event_source"),
    "message": ("topic",),
}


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


class ChildConfig(Section):
    """All that an agent may say about a process that it spawns. The rest is its own configuration."""

    user: Word
    instructions: str = Field(min_length=1)
    model: Word | None = None
    execution_mode: Literal["strict", "open"] = "strict"
    triggers: tuple[TriggerConfig, ...] = ()
