"""The time, as an object, so that tests can supply their own."""

import asyncio
from datetime import UTC, datetime


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    async def sleep_until(self, time: datetime) -> None:
        await asyncio.sleep((time - self.now()).total_seconds())
