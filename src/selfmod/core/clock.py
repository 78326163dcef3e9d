"""The time, as an object, so that tests can supply their own."""

import asyncio
from datetime import UTC, datetime


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    async def sleep_until(self, time: datetime) -> None:
        # In stretches, since the machine may be suspended or its clock set meanwhile.
        while (seconds := (time - self.now()).total_seconds()) > 0:
            await asyncio.sleep(min(seconds, 300))
