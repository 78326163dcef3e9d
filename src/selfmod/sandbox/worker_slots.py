"""Shares the slots for workers among agents and users."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class WorkerSlots:
    """A fair semaphore: anyone may take one of `size` slots, and as many again are kept for users who hold none.

    So calls that hang hold up only their own user. An agent's users can fill half of the reserve, one slot each, which
    leaves the rest to other agents. A slot that comes free goes to whoever holds the fewest.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._users: Counter[tuple[str, str]] = Counter()
        self._agents: Counter[str] = Counter()
        self._waiting: dict[tuple[str, str], deque[asyncio.Future[None]]] = {}

    @asynccontextmanager
    async def take(self, agent: str, user: str) -> AsyncIterator[None]:
        holder, given = (agent, user), asyncio.get_running_loop().create_future()
        if self._has_room(holder):  # Then nobody who waits has room, or they would have been let in.
            self._give(holder, given)
        else:
            self._waiting.setdefault(holder, deque()).append(given)
        try:
            await given
            yield
        finally:
            given.cancel()  # This does nothing once the slot is given.
            if not given.cancelled():
                self._agents[agent] -= 1
                self._users[holder] -= 1
                if not self._users[holder]:
                    del self._users[holder]
                self._hand_out()

    def _hand_out(self) -> None:
        while entitled := [holder for holder in self._waiting if self._has_room(holder)]:
            holder = min(entitled, key=lambda each: (self._agents[each[0]], self._users[each]))
            queue = self._waiting.pop(holder)
            given = queue.popleft()
            if queue:
                self._waiting[holder] = queue  # Now last among those who hold as many.
            if not given.cancelled():
                self._give(holder, given)

    def _give(self, holder: tuple[str, str], given: asyncio.Future[None]) -> None:
        self._users[holder] += 1
        self._agents[holder[0]] += 1
        given.set_result(None)

    def _has_room(self, holder: tuple[str, str]) -> bool:
        taken, size = self._agents.total(), self._size
        return taken < size or (
            taken < 2 * size and not self._users[holder] and self._agents[holder[0]] < 1.5 * size
        )
