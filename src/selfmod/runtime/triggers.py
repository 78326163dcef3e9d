"""An agent's triggers: which there are, and what happens when one fires."""

import json
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from selfmod.core import webhooks
from selfmod.core.cases import digest
from selfmod.core.errors import ConfigError, Ended, TooLarge, Unsigned
from selfmod.core.messages import Json
from selfmod.core.runs import EVENTS, Run
from selfmod.core.surroundings import TriggerConfig
from selfmod.core.text import clip, well_formed
from selfmod.core.trigger import TriggerEvent
from selfmod.core.wiring import wire_path
from selfmod.gate import Kit
from selfmod.gate.wires import in_force
from selfmod.toolbox.mission import mission_state

MAX_PAYLOAD_CHARS = 100_000


@dataclass(frozen=True)
class Trigger:
    """`since` is when the agent added it."""

    id: str
    author: Literal["owner", "agent"]
    config: TriggerConfig
    since: datetime | None = None


class Triggers:
    def __init__(self, kit: Kit, head_of_family: Callable[[], Kit] | None = None) -> None:
        self._kit = kit
        self._head_of_family = head_of_family or (lambda: kit)
        self._known: tuple[int, dict[str, Trigger]] = (-1, {})

    def all(self) -> dict[str, Trigger]:
        kit = self._kit
        generation = kit.records.history.head()
        if generation != self._known[0]:
            own = in_force(kit, TriggerConfig)
            lives = (
                kit.records.history.lifetimes([wire_path(TriggerConfig, key) for key in own], generation)
                if own
                else {}
            )
            found = {
                each.key: Trigger(each.key, "agent" if kit.parent else "owner", each)
                for each in kit.config.triggers
            }
            for key, config in own.items():
                if life := lives.get(wire_path(TriggerConfig, key)):
                    found.setdefault(key, Trigger(key, "agent", config, life[1].time))
            self._known = (generation, found)
        return self._known[1]

    def listening(self, kind: str, **wanted: str | None) -> list[Trigger]:
        """A key that the trigger leaves unset matches anything."""
        return [
            each
            for each in self.all().values()
            if each.config.type == kind
            and all(getattr(each.config, k) in (v, None) for k, v in wanted.items())
        ]

    def secret(self, trigger: Trigger) -> str:
        """The owner's for this webhook, or one that the host made and no model sees."""
        if given := trigger.config.hmac_secret:
            return given.get_secret_value()
        return str(self._kit.records.marks.get(f"secret {trigger.id}", lambda: secrets.token_urlsafe(32)))

    def run_for(self, trigger: Trigger, payload: Json, event_id: str | None = None) -> Run:
        """Raises `Ended` once the mission is over."""
        kit, config = self._kit, trigger.config
        if (mission := mission_state(self._head_of_family())) and mission.state != "active":
            raise Ended(
                f"The mission of {kit.records.name} is {mission.state}, so its triggers no longer fire."
            )
        event = TriggerEvent(trigger.id, config.type, payload, event_id)
        task = "\n\n".join(filter(None, [config.task, clip(event.described(), MAX_PAYLOAD_CHARS)]))
        run = event_run(kit, event, task, config.user)
        return replace(run, sources=()) if config.trusted or config.type == "cron" else run

    def webhook(self, path: str, headers: Mapping[str, str], body: bytes, authorized: bool = False) -> Run:
        """`authorized` stands in for a signature only where the owner gave a webhook no secret."""
        found = self.listening("webhook", webhook_path="/" + path.strip("/"))
        if not found:
            raise ConfigError(f"{self._kit.records.name} has no webhook at {clip(path, 200)}.")
        if len(body) > webhooks.MAX_BODY_BYTES:
            raise TooLarge(f"A webhook's body may hold {webhooks.MAX_BODY_BYTES:,} bytes.")
        trigger, headers = found[0], {name.lower(): value for name, value in headers.items()}
        scheme = trigger.config.signature_scheme
        excused = authorized and trigger.author == "owner" and not trigger.config.hmac_secret
        if not (
            excused or webhooks.is_signed(scheme, self.secret(trigger), headers, body, self._kit.clock.now())
        ):
            raise Unsigned(f"The {scheme} signature is missing, wrong or too old.")
        try:
            payload = json.loads(body)
        except (ValueError, RecursionError):
            payload = body.decode(errors="replace")
        if kind := headers.get("x-github-event"):
            payload = {"event": kind[:100], "body": payload}
        return self.run_for(trigger, payload, webhooks.delivery_id(scheme, headers, body))


def event_run(kit: Kit, event: TriggerEvent, task: str, user: str) -> Run:
    """Its id follows from the event's, so the store takes it only once."""
    run_id = (
        digest(kit.records.name, user, event.trigger_id, event.event_id)[:24]
        if event.event_id
        else secrets.token_hex(8)
    )
    return Run(
        *(
            run_id,
            user,
            EVENTS + event.trigger_id,
            kit.secrets.redact(well_formed(task)),
            kit.clock.now(),
        ),
        sources=(f"trigger {event.trigger_id}",),
        trigger=event.trigger_id,
    )
