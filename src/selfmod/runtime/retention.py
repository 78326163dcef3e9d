"""Removes old runs: on request, or as `retention_days` says."""

import asyncio
import logging
from datetime import datetime, timedelta

from selfmod.core.errors import ConfigError, StoreError
from selfmod.services import Services
from selfmod.store import Records

EVERY = timedelta(minutes=10)
BREATH_SECONDS = 0.005

log = logging.getLogger("selfmod")


async def prune(records: Records, now: datetime, days: float, set_aside: bool = False) -> int:
    """Returns how many runs it removed."""
    if not 0 <= days <= 36_500:
        raise ConfigError(f"Runs cannot be kept for {days:g} days. Give a number from 0 to 36,500.")
    removed = 0
    for count in records.runs.pruning(now - timedelta(days=days), set_aside):
        removed += count
        await asyncio.sleep(BREATH_SECONDS)  # Other tasks and processes need the store too.
    return removed


async def keep_pruning(services: Services, days: int) -> None:
    while True:
        earlier = services.clock.now()
        await services.clock.sleep_until(earlier + EVERY)
        try:
            # By the earlier of two readings, so that a clock which is wrong for a moment removes nothing.
            await prune(services.records, min(earlier, services.clock.now()), days)
        except StoreError as error:
            log.error("%s", error)
