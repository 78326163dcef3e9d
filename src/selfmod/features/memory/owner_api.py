"""`process.memories`: the owner's view of what an agent remembers."""

from collections.abc import Callable
from dataclasses import dataclass

from selfmod.core.erasure import Remains
from selfmod.core.errors import NotFound
from selfmod.core.memory import Memory
from selfmod.core.names import DEFAULT_USER, require_user
from selfmod.core.text import well_formed
from selfmod.features.base import Toolbox
from selfmod.features.memory import MemoryFeature


@dataclass(frozen=True)
class Memories:
    _live: Callable[[], Toolbox]

    async def search(self, query: str = "", user: str = DEFAULT_USER, limit: int = 20) -> list[Memory]:
        """Best first, or with no query, newest first."""
        toolbox, limit = self._live(), max(1, min(limit, 10_000))
        if query.strip():
            return await toolbox[MemoryFeature].search.search(require_user(user), well_formed(query), limit)
        return toolbox.services.records.memories.newest(
            toolbox[MemoryFeature].search.shelves(require_user(user)), limit
        )

    async def forget(self, memory_id: int, user: str = DEFAULT_USER) -> Remains | None:
        """Returns None if its text is gone from the store's files too."""
        toolbox = self._live()
        try:
            return toolbox.services.records.memories.forget(
                toolbox[MemoryFeature].search.shelves(require_user(user)), memory_id
            )
        except KeyError:
            raise NotFound(f"The user {user} has no memory {memory_id}.") from None
