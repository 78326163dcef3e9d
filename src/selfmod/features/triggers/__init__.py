"""Triggers: schedules, webhooks, file watches and events that wake an agent. The owner sets some, the agent others."""

import json
import secrets
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from selfmod.core.config.cron import shortest_gap
from selfmod.core.config.triggers import TRIGGER_KEYS, TriggerConfig
from selfmod.core.digest import digest
from selfmod.core.erasure import Traces
from selfmod.core.errors import Ended, NotFound, Refusal, TooLarge, Unsigned
from selfmod.core.messages import Json
from selfmod.core.needs import Needs
from selfmod.core.paths import user_path
from selfmod.core.runs import EVENTS, RunRecord
from selfmod.core.text import clip, well_formed
from selfmod.core.tree import Tree
from selfmod.core.trigger_event import TriggerEvent
from selfmod.features.base import Caller, Toolbox
from selfmod.features.meta_tool import meta_tool, says
from selfmod.features.mission import MissionFeature
from selfmod.features.triggers import webhooks
from selfmod.features.triggers.watched_paths import Watch
from selfmod.features.yaml_files import YamlFeature, validated
from selfmod.services import Services

MAX_PAYLOAD_CHARS = 100_000


@dataclass(frozen=True)
class Trigger:
    """`since` is when the agent added it."""

    id: str
    author: Literal["owner", "agent"]
    config: TriggerConfig
    since: datetime | None = None


class TriggersFeature(YamlFeature[TriggerConfig]):
    folders = {"triggers": ".yaml"}
    model, flag, cap = TriggerConfig, "allow_trigger_management", "max_dynamic_triggers"

    def __init__(self, toolbox: Toolbox) -> None:
        super().__init__(toolbox)
        self.started = time.time()  # By the clock that files go by.
        self._known: tuple[int, dict[str, Trigger]] = (-1, {})

    def owner(self, path: str, text: str) -> str | None:
        return self.read(path, text).user

    def owners_names(self) -> Collection[str]:
        return {each.key for each in self.config.triggers}

    def require_permitted(self, settings: TriggerConfig) -> None:
        least = self.config.open_mode.min_cron_seconds
        if settings.trusted or settings.hmac_secret or settings.id or settings.event_history is not None:
            raise Refusal(
                "only the owner can set trusted, id, event_history or hmac_secret. The host gives a webhook its secret."
            )
        if (
            settings.cron_expression
            and shortest_gap(settings.cron_expression, self.services.clock.now()) < least
        ):
            raise Refusal(f"your schedules may fire once in {least} seconds at most.")
        if settings.watch_path and self.toolbox.gate.lacking(
            Needs(read=(settings.watch_path,)), settings.user
        ):
            raise Refusal(f"{settings.watch_path} is not in a granted folder.")

    def require_usable(self, settings: TriggerConfig, tree: Tree) -> None:
        self.require_folder(settings)
        every = (*self.config.triggers, *self.all(tree).values())
        if settings.webhook_path and sum(each.webhook_path == settings.webhook_path for each in every) > 1:
            raise Refusal(f"a webhook listens at {settings.webhook_path} already. Choose another path.")

    def require_folder(self, settings: TriggerConfig) -> None:
        if settings.watch_path and not self.watched_folder(settings).is_dir():
            raise Refusal(f"{settings.watch_path} is not a folder.")

    def traces(self, path: str, texts: Collection[str]) -> Traces:
        return Traces(
            stored_values=tuple(f"{kind} {PurePosixPath(path).stem}" for kind in ("secret", "cron"))
        )

    def describe(self, caller: Caller) -> dict[str, Json]:
        shown = (
            each for each in self.active().values() if each.since is None or each.config.user == caller.user
        )
        hidden = {"hmac_secret", "user"}
        return {
            "triggers": {
                each.id: each.config.model_dump(mode="json", exclude_unset=True, exclude=hidden)
                for each in shown
            }
        }

    @meta_tool("changes", "allow_trigger_management")
    async def add_trigger(
        self,
        caller: Caller,
        trigger_type: Literal["cron", "webhook", "file_watch", "event", "message"],
        task: Annotated[str, says("What to do when it fires.")] = "",
        cron_expression: Annotated[str, says("5 fields.")] = "",
        cron_timezone: str = "",
        webhook_path: str = "",
        signature_scheme: Literal["generic", "github", "stripe"] | None = None,
        watch_path: Annotated[str, says("A granted folder.")] = "",
        watch_patterns: list[str] | None = None,
        watch_events: list[str] | None = None,
        watch_debounce_seconds: float | None = None,
        event_type: str = "",
        event_source: str = "",
        topic: str = "",
    ) -> str:
        """Have yourself woken by a schedule, a webhook, a file's change, an event or a message. Give the keys of
        that type.
        """
        given = {key: value for key, value in locals().items() if key not in ("self", "caller")}
        trigger = validated(TriggerConfig, trigger_settings(given, caller.user))
        await self.put(caller, trigger.key, trigger, f"Add the trigger {trigger.key}")
        secret = " The owner finds its secret with `selfmod triggers`." if trigger.type == "webhook" else ""
        return f"The trigger {trigger.key} is set.{secret}"

    @meta_tool("changes", "allow_trigger_management")
    async def remove_trigger(self, caller: Caller, trigger_id: str) -> str:
        """Remove a trigger that you added."""
        if not caller.committed():
            if trigger_id in self.owners_names():
                raise Refusal(f"{trigger_id} is the owner's. You cannot remove it.")
            if (path := self.path(trigger_id)) not in self.readable(caller.user):
                raise Refusal(f"you have no trigger {clip(trigger_id, 100)}. list_capabilities lists them.")
            await caller.submit({path: None}, f"Remove the trigger {trigger_id}")
        return f"The trigger {trigger_id} is removed."

    def active(self) -> dict[str, Trigger]:
        """The owner's, and then those of the agent's that are in force."""
        history = self.records.history
        if (generation := history.head()) != self._known[0]:
            author: Literal["owner", "agent"] = "agent" if self.services.parent else "owner"
            found = {each.key: Trigger(each.key, author, each) for each in self.config.triggers}
            own = self.in_force()
            lives = history.lifetimes([self.path(key) for key in own], generation) if own else {}
            for key, config in own.items():
                if life := lives.get(self.path(key)):
                    found.setdefault(key, Trigger(key, "agent", config, life[1].time))
            self._known = (generation, found)
        return self._known[1]

    def watches(self) -> dict[str, Watch]:
        found = {}
        for each in self.active().values():
            if path := each.config.watch_path:
                given = (self.services.base / user_path(path)).resolve()
                folder = given if each.author == "owner" else self.watched_folder(each.config)
                found[each.id] = Watch(each.id, each.config, folder, self.services.home)
        return found

    def watched_folder(self, settings: TriggerConfig) -> Path:
        granted = self.toolbox.gate.granted(settings.user)
        (path,) = self.services.grants.resolve(Needs(read=(settings.watch_path or "",)), granted).read
        return Path(path)

    def listening(self, kind: str, **wanted: str | None) -> list[Trigger]:
        """A key that the trigger leaves unset matches anything."""
        return [
            each
            for each in self.active().values()
            if each.config.type == kind
            and all(getattr(each.config, k) in (v, None) for k, v in wanted.items())
        ]

    def secret(self, trigger: Trigger) -> str:
        """The owner's for this webhook, or one that the host made and no model sees."""
        if given := trigger.config.hmac_secret:
            return given.get_secret_value()
        return str(self.records.stored_values.get(f"secret {trigger.id}", lambda: secrets.token_urlsafe(32)))

    def run_for(self, trigger: Trigger, payload: Json, event_id: str | None = None) -> RunRecord:
        """Raises `Ended` once the mission is over."""
        config, family = trigger.config, self.toolbox.parent() or self.toolbox
        if (mission := family[MissionFeature].state()) and mission.state != "active":
            raise Ended(
                f"The mission of {self.records.name} is {mission.state}, so its triggers no longer fire."
            )
        event = TriggerEvent(trigger.id, config.type, payload, event_id)
        task = "\n\n".join(filter(None, [config.task, clip(event.described(), MAX_PAYLOAD_CHARS)]))
        run = event_run(self.services, event, task, config.user)
        return replace(run, sources=()) if config.trusted or config.type == "cron" else run

    def webhook(
        self, path: str, headers: Mapping[str, str], body: bytes, authorized: bool = False
    ) -> RunRecord:
        """`authorized` stands in for a signature only where the owner gave a webhook no secret."""
        found = self.listening("webhook", webhook_path="/" + path.strip("/"))
        if not found:
            raise NotFound(f"{self.records.name} has no webhook at {clip(path, 200)}.")
        if len(body) > webhooks.MAX_BODY_BYTES:
            raise TooLarge(f"A webhook's body may hold {webhooks.MAX_BODY_BYTES:,} bytes.")
        trigger, headers = found[0], {name.lower(): value for name, value in headers.items()}
        scheme = trigger.config.signature_scheme
        excused = authorized and trigger.author == "owner" and not trigger.config.hmac_secret
        if not (
            excused
            or webhooks.is_signed(scheme, self.secret(trigger), headers, body, self.services.clock.now())
        ):
            raise Unsigned(f"The {scheme} signature is missing, wrong or too old.")
        try:
            payload = json.loads(body)
        except (ValueError, RecursionError):
            payload = body.decode(errors="replace")
        if kind := headers.get("x-github-event"):
            payload = {"event": kind[:100], "body": payload}
        return self.run_for(trigger, payload, webhooks.delivery_id(scheme, headers, body))


def event_run(services: Services, event: TriggerEvent, task: str, user: str) -> RunRecord:
    """Its id follows from the event's, so the store takes it only once."""
    run_id = (
        digest(services.records.name, user, event.trigger_id, event.event_id)[:24]
        if event.event_id
        else secrets.token_hex(8)
    )
    return RunRecord(
        run_id,
        user,
        EVENTS + event.trigger_id,
        services.secrets.redact(well_formed(task)),
        services.clock.now(),
        sources=(f"trigger {event.trigger_id}",),
        trigger=event.trigger_id,
    )


def trigger_settings(given: dict[str, Json], user: str) -> dict[str, Json]:
    """Models fill in every key that they are shown, so those of other types are dropped."""
    kind = given.get("trigger_type") or given.get("type")
    others = {key for keys in TRIGGER_KEYS.values() for key in keys} - {*TRIGGER_KEYS.get(str(kind), ())}
    kept = {
        key: value
        for key, value in given.items()
        if key not in (*others, "trigger_type") and value not in ("", [], None)
    }
    return {"type": kind, **kept, "user": user}
