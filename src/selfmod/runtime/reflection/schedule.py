"""Starts reflections by the clock, while a process is up."""

import asyncio
import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import takewhile

from selfmod.core.errors import SelfmodError
from selfmod.core.runs import RunRecord
from selfmod.features.base import Toolbox
from selfmod.features.prompts import PromptsFeature
from selfmod.runtime.reflection.findings import findings
from selfmod.runtime.reflection.task import reflection
from selfmod.store.runs import UNFINISHED

TICK = timedelta(minutes=5)

log = logging.getLogger("selfmod")


async def keep_reflecting(toolbox: Toolbox, start: Callable[[RunRecord], None]) -> None:
    while True:
        await toolbox.services.clock.sleep_until(await reflect_if_due(toolbox, start))


async def reflect_if_due(toolbox: Toolbox, start: Callable[[RunRecord], None]) -> datetime:
    """Returns when to look again. What is due follows from the stored runs, so a restart repeats and skips none."""
    minutes, now = toolbox.services.config.reflection.every_minutes, toolbox.services.clock.now()
    every = timedelta(minutes=minutes) if minutes else None
    try:
        for user in toolbox.services.records.runs.users():
            if run := _due(toolbox, user, every):
                start(run)
            await asyncio.sleep(0)
    except SelfmodError as error:
        log.error("%s", error)
    return now + min(every or TICK, TICK)


def _due(toolbox: Toolbox, user: str, every: timedelta | None) -> RunRecord | None:
    runs, now = toolbox.services.records.runs, toolbox.services.clock.now()
    reflections = runs.latest(user, "reflection", 50)
    if any(run.status in UNFINISHED for run in reflections):
        return None
    reflections = [run for run in reflections if run.created_at <= now]  # The clock may have been set back.
    failures = len(list(takewhile(lambda run: run.status == "failed", reversed(reflections))))
    if failures and now - reflections[-1].created_at < min(TICK * 2 ** (failures - 1), timedelta(days=1)):
        return None
    reflections = [run for run in reflections if run.status != "failed"]
    if toolbox[PromptsFeature].entries.room(toolbox[PromptsFeature].entries.author_for(user)).next_change:
        return None  # It could change nothing.
    if toolbox.services.config.reflection.introspection and (found := findings(toolbox, user)):
        return reflection(toolbox, user, findings=found)
    if every:
        last = next((run.created_at for run in reversed(reflections) if not run.findings), None)
        unread = [
            run.created_at
            for run in runs.latest(user, "task", 50)
            if (not last or run.created_at > last) and run.created_at <= now
        ]
        if unread and now - (last or unread[0]) >= every:
            return reflection(toolbox, user)
    return None
