"""The time, as an object, so that tests can supply their own."""

import asyncio
from datetime import UTC, datetime


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    async def sleep_until(self, time: datetime) -> None:
        """Returns early if the clock is set back, since `time` may have been worked out from a wrong one."""
        began = self.now()
        while began <= (now := self.now()) < time:
            await self._pass(min((time - now).total_seconds(), 60))

    async def _pass(self, seconds: float) -> None:
        """One stretch of a sleep. They are short, since the machine may be suspended or its clock set meanwhile."""
        await asyncio.sleep(seconds)
