"""Searches a user's memories by their words, and by meaning too where there is an embedding model."""

import logging
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from selfmod.core.errors import ModelError
from selfmod.core.memory import Memory
from selfmod.gate import Kit
from selfmod.models.embeddings import Embeddings
from selfmod.store.memories import EVERYONE

if TYPE_CHECKING:
    from selfmod.toolbox.vectors import Vectors

MAX_QUERY_CHARS = 2000

log = logging.getLogger("selfmod")


class Recollection:
    def __init__(self, kit: Kit) -> None:
        self._config = kit.config.memory
        self._memories = kit.records.memories
        choice = self._config.embedding_model
        self._embeddings = Embeddings(choice) if choice else None
        self._vectors = lru_cache(maxsize=32)(self._new_vectors)

    def shelves(self, user: str) -> list[str]:
        """Those that `user` reads, and first the one that they write to."""
        return [EVERYONE, user] if self._config.shared else [user]

    async def search(self, user: str, query: str, limit: int) -> list[Memory]:
        shelves = [shelf for shelf in self.shelves(user) if not self._memories.is_empty(shelf)]
        query = query[:MAX_QUERY_CHARS]
        rankings = [self._memories.matching(shelf, query, limit) for shelf in shelves]
        if self._embeddings and shelves and query.strip():
            try:
                (vector,) = await self._embeddings.embed([query], query=True)
                for shelf in shelves:
                    rankings.append(
                        await self._vectors(shelf).nearest(vector, self._config.min_similarity, limit)
                    )
            except ModelError as error:
                log.warning("%s Memories were searched by their words alone.", error)
        return self._memories.get(shelves, _fused(rankings))[:limit] if any(rankings) else []

    def _new_vectors(self, shelf: str) -> "Vectors":
        from selfmod.toolbox.vectors import Vectors  # It imports numpy.

        assert self._embeddings
        return Vectors(self._memories, shelf, self._embeddings)


def _fused(rankings: Sequence[Sequence[int]]) -> list[int]:
    """Reciprocal rank fusion, which needs no common scale of scores."""
    scores: dict[int, float] = {}
    for ranking in rankings:
        for rank, memory_id in enumerate(ranking):
            scores[memory_id] = scores.get(memory_id, 0) + 1 / (60 + rank)
    return sorted(scores, key=scores.__getitem__, reverse=True)
