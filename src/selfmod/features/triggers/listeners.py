"""Waits on the clock and on the disk for an agent's triggers."""

import asyncio
import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from selfmod.core.config.cron import fires
from selfmod.core.digest import digest
from selfmod.core.errors import Busy, Ended, SelfmodError
from selfmod.core.messages import Json
from selfmod.core.runs import EVENTS, RunRecord
from selfmod.features.triggers import Trigger, TriggersFeature
from selfmod.features.triggers.file_watch import watch

LATE = timedelta(seconds=60)
SET_BACK = timedelta(minutes=5)  # A smaller step back is waited out.
RETRY_SECONDS = 5

log = logging.getLogger("selfmod")


class Cursor(NamedTuple):
    """The time up to which a schedule has fired, and how often that has changed."""

    until: datetime
    moves: int


class Listeners:
    def __init__(
        self, triggers: TriggersFeature, accept: Callable[[RunRecord], object], kinds: tuple[str, ...]
    ) -> None:
        self._services, self._triggers, self._accept = triggers.services, triggers, accept
        self._kinds = kinds
        self._tasks: dict[Trigger, asyncio.Task[None]] = {}

    def sync(self) -> None:
        wanted = [each for each in self._triggers.active().values() if each.config.type in self._kinds]
        for trigger in self._tasks.keys() - {*wanted}:
            self._tasks.pop(trigger).cancel()
        for trigger in {*wanted} - self._tasks.keys():
            if trigger.config.type == "cron":
                self._cursor(trigger)  # Counted from now, even if the task gets its first turn later.
            self._tasks[trigger] = asyncio.create_task(self._keep(trigger))

    async def close(self) -> None:
        tasks, self._tasks = list(self._tasks.values()), {}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _keep(self, trigger: Trigger) -> None:
        told = ""
        while True:
            try:
                if trigger.config.type == "cron":
                    return await self._cron(trigger)
                return await watch(self._triggers, trigger, partial(self._fire, trigger))
            except Ended:
                return None
            except (SelfmodError, OSError, RuntimeError) as error:
                if str(error) != told:
                    log.error(
                        "%s: the trigger %s will try again: %s",
                        self._services.records.name,
                        trigger.id,
                        error,
                    )
                told = str(error)
                await asyncio.sleep(RETRY_SECONDS)

    def _cursor(self, trigger: Trigger) -> Cursor:
        """It starts afresh when the cron line changes, or the clock is set far back."""
        now, stored = (
            self._services.clock.now(),
            self._services.records.stored_values.get(f"cron {trigger.id}"),
        )
        if not stored:
            return self._move_cursor(trigger, min(trigger.since or now, now))
        until = datetime.fromisoformat(stored["until"])
        if stored["line"] not in (_line(trigger), None) or until > now + SET_BACK:
            return self._move_cursor(trigger, now)
        return Cursor(until, stored["moves"]) if stored["line"] else self._move_cursor(trigger, until)

    def _move_cursor(self, trigger: Trigger, until: datetime) -> Cursor:
        def moved(old: Json) -> Json:
            return {
                "line": _line(trigger),
                "until": until.isoformat(),
                "moves": old["moves"] + 1 if old else 0,
            }

        return Cursor(
            until, self._services.records.stored_values.change(f"cron {trigger.id}", moved)["moves"]
        )

    def tick(self, trigger: Trigger) -> datetime | None:
        """Fire a schedule if it is due, and return when it next is. However many fires were missed, one makes up."""
        services, config, cursor = self._services, trigger.config, self._cursor(trigger)
        now = services.clock.now()

        def after(time: datetime) -> datetime | None:
            return next(fires(config.cron_expression or "", config.cron_timezone, time), None)

        if (due := after(cursor.until)) is None or due > now:
            return due
        payload = {"scheduled_for": due.isoformat(), "late": now - due > LATE}
        run, runs = self._triggers.run_for(trigger, payload, due.isoformat()), services.records.runs
        if not (runs.has_unbegun(config.user, EVENTS + trigger.id) or runs.get(run.id)):
            # A late fire may be the work of a clock that ran ahead, so it does not use up its time's id.
            late_id = f"{cursor.until.isoformat()} {cursor.moves}"
            self._accept(self._triggers.run_for(trigger, payload, late_id) if payload["late"] else run)
        self._move_cursor(trigger, now)
        return after(now)

    async def _cron(self, trigger: Trigger) -> None:
        while self._is_in_force(trigger) and (due := self.tick(trigger)):
            await self._services.clock.sleep_until(due)

    def _is_in_force(self, trigger: Trigger) -> bool:
        """It may have been rolled back a moment ago."""
        return self._triggers.active().get(trigger.id) == trigger

    async def _fire(self, trigger: Trigger, payload: Json, event_id: str | None = None) -> None:
        while self._is_in_force(trigger):
            try:
                self._accept(self._triggers.run_for(trigger, payload, event_id))
                return
            except Busy:
                await asyncio.sleep(RETRY_SECONDS)


def _line(trigger: Trigger) -> str:
    """Stands for the schedule. One that is removed and added again is another."""
    config = trigger.config
    return digest(config.cron_expression, config.cron_timezone, trigger.since and trigger.since.isoformat())[
        :16
    ]
