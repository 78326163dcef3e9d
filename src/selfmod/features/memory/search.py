"""Searches a user's memories by their words, and by meaning too where there is an embedding model."""

import logging
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from selfmod.core.errors import ModelError
from selfmod.core.memory import Memory, telling_words
from selfmod.core.search_terms import STOP_WORDS
from selfmod.models.embeddings import Embeddings
from selfmod.services import Services
from selfmod.store.memories import EVERYONE

if TYPE_CHECKING:
    from selfmod.features.memory.vectors import Vectors

MAX_QUERY_CHARS = 2000
MAX_LATER = 3
MAX_RELATED = 5

log = logging.getLogger("selfmod")


class MemorySearch:
    def __init__(self, services: Services) -> None:
        self._config = services.config.memory
        self._memories = services.records.memories
        choice = self._config.embedding_model
        self._embeddings = Embeddings(choice) if choice else None
        self._vectors = lru_cache(maxsize=32)(self._new_vectors)

    def shelves(self, user: str) -> list[str]:
        """Those that `user` reads, and first the one that they write to."""
        return [EVERYONE, user] if self._config.shared else [user]

    async def search(self, user: str, query: str, limit: int) -> list[Memory]:
        """Best first."""
        return (await self._search(self._filled(user), query[:MAX_QUERY_CHARS], limit))[0]

    async def recall(self, user: str, query: str, limit: int) -> tuple[list[Memory], list[Memory]]:
        """The best matches, and a few later memories that may correct them, oldest first.

        A fact that has changed is often outranked by its old statements, which are more or use the query's words.
        """
        shelves, query = self._filled(user), query[:MAX_QUERY_CHARS]
        found, by_meaning = await self._search(shelves, query, limit)
        if not found:
            return [], []
        matches, loose = [max(ranking) for ranking in by_meaning if ranking], list[int]()
        for shelf in shelves:
            matching, alike = self._memories.later(shelf, query, found)
            matches += matching
            loose += alike
        later = [
            each for each in self._get(shelves, matches, loose) if each not in found and each.id > found[0].id
        ]
        return found, sorted(later[:MAX_LATER], key=lambda memory: memory.id)

    async def related(self, user: str, memory_id: int, content: str) -> list[Memory]:
        """The other memories that this one may repeat or replace, best first."""
        shelves, content, limit = self._filled(user), content[:MAX_QUERY_CHARS], MAX_RELATED + 1
        words = telling_words(content)

        def sharing(words: list[str]) -> list[list[int]]:
            return [self._memories.resembling(shelf, words, limit) for shelf in shelves]

        by_meaning = await self._by_meaning(shelves, content, limit)
        matches = _fused(sharing([word for word in words if word not in STOP_WORDS]) + by_meaning)
        loose = _fused(sharing(words)) if len(matches) < limit else []
        return [each for each in self._get(shelves, matches, loose) if each.id != memory_id][:MAX_RELATED]

    def _filled(self, user: str) -> list[str]:
        return [shelf for shelf in self.shelves(user) if not self._memories.is_empty(shelf)]

    def _get(self, shelves: list[str], matches: list[int], loose: list[int]) -> list[Memory]:
        """An untrusted memory makes a conversation untrusted, so a loose likeness is not enough to bring it in."""
        ids = list(dict.fromkeys(matches + loose))
        found = self._memories.get(shelves, ids) if ids else []
        unproven = set(loose).difference(matches)
        return [memory for memory in found if not (memory.sources and memory.id in unproven)]

    async def _search(
        self, shelves: list[str], query: str, limit: int
    ) -> tuple[list[Memory], list[list[int]]]:
        """The best, and each shelf's ranking by meaning."""
        by_words = [self._memories.matching(shelf, query, limit) for shelf in shelves]
        by_meaning = await self._by_meaning(shelves, query, limit)
        return self._get(shelves, _fused(by_words + by_meaning), [])[:limit], by_meaning

    async def _by_meaning(self, shelves: list[str], query: str, limit: int) -> list[list[int]]:
        if not (self._embeddings and shelves and query.strip()):
            return []
        try:
            (vector,) = await self._embeddings.embed([query], query=True)
            return [
                await self._vectors(each).nearest(vector, self._config.min_similarity, limit)
                for each in shelves
            ]
        except ModelError as error:
            log.warning("%s Memories were searched by their words alone.", error)
            return []

    def _new_vectors(self, shelf: str) -> "Vectors":
        from selfmod.features.memory.vectors import Vectors  # It imports numpy.

        assert self._embeddings
        return Vectors(self._memories, shelf, self._embeddings)


def _fused(rankings: Sequence[Sequence[int]]) -> list[int]:
    """Reciprocal rank fusion, which needs no common scale of scores."""
    scores: dict[int, float] = {}
    for ranking in rankings:
        for rank, memory_id in enumerate(ranking):
            scores[memory_id] = scores.get(memory_id, 0) + 1 / (60 + rank)
    return sorted(scores, key=scores.__getitem__, reverse=True)
