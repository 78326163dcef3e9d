"""Starts reflections by the clock, while a process is up."""

import asyncio
import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import takewhile

from selfmod.core.errors import SelfmodError
from selfmod.core.runs import Run
from selfmod.gate import Kit
from selfmod.runtime.introspection import findings
from selfmod.runtime.reflection import reflection
from selfmod.store.runs import UNFINISHED

TICK = timedelta(minutes=5)

log = logging.getLogger("selfmod")


async def keep_reflecting(kit: Kit, start: Callable[[Run], None]) -> None:
    while True:
        await kit.clock.sleep_until(await reflect_if_due(kit, start))


async def reflect_if_due(kit: Kit, start: Callable[[Run], None]) -> datetime:
    """Returns when to look again. What is due follows from the stored runs, so a restart repeats and skips none."""
    minutes, now = kit.config.reflection.every_minutes, kit.clock.now()
    every = timedelta(minutes=minutes) if minutes else None
    try:
        for user in kit.records.runs.users():
            if run := _due(kit, user, every):
                start(run)
            await asyncio.sleep(0)
    except SelfmodError as error:
        log.error("%s", error)
    return now + min(every or TICK, TICK)


def _due(kit: Kit, user: str, every: timedelta | None) -> Run | None:
    runs, now = kit.records.runs, kit.clock.now()
    reflections = runs.latest(user, "reflection", 50)
    if any(run.status in UNFINISHED for run in reflections):
        return None
    reflections = [run for run in reflections if run.created_at <= now]  # The clock may have been set back.
    failures = len(list(takewhile(lambda run: run.status == "failed", reversed(reflections))))
    if failures and now - reflections[-1].created_at < min(TICK * 2 ** (failures - 1), timedelta(days=1)):
        return None
    reflections = [run for run in reflections if run.status != "failed"]
    if kit.entries.room(kit.entries.author_for(user)).next_change:
        return None  # It could change nothing.
    if kit.config.reflection.introspection and (found := findings(kit, user)):
        return reflection(kit, user, findings=found)
    if every:
        last = next((run.created_at for run in reversed(reflections) if not run.findings), None)
        unread = [
            run.created_at
            for run in runs.latest(user, "task", 50)
            if (not last or run.created_at > last) and run.created_at <= now
        ]
        if unread and now - (last or unread[0]) >= every:
            return reflection(kit, user)
    return None
