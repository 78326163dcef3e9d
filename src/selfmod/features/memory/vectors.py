"""The vectors of one shelf of memories, held in memory. Those that are missing are made at a search."""

import asyncio
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from selfmod.core.errors import ModelError
from selfmod.models.embeddings import Embeddings
from selfmod.models.vectors import BATCH, embed_packed, matrix_of, unit
from selfmod.store.memories import Memories

MAX_BATCHES = 8  # For one search. A large backlog is worked off over several.


class Vectors:
    def __init__(self, memories: Memories, shelf: str, embeddings: Embeddings) -> None:
        self._memories, self._shelf, self._embeddings = memories, shelf, embeddings
        self._ids: list[int] = []
        self._matrix: NDArray[np.float32] = np.empty((0, 0), np.float32)
        self._turn = asyncio.Lock()

    async def nearest(self, vector: Sequence[float], at_least: float, limit: int) -> list[int]:
        try:
            async with self._turn:
                await self._catch_up()
            scores = self._matrix[: len(self._ids)] @ unit(vector) if self._ids else np.empty(0)
        except (ValueError, TypeError):
            raise ModelError(f"{self._embeddings.name} gave vectors that differ in length.") from None
        close = np.flatnonzero(scores >= at_least)
        # More than asked for, since some may have been forgotten since.
        return [self._ids[index] for index in close[np.argsort(-scores[close])[: limit + 20]]]

    async def _catch_up(self) -> None:
        model, batches = self._embeddings.name, 0
        while batches < MAX_BATCHES:
            rows = self._memories.vectors(self._shelf, model, self._ids[-1] if self._ids else 0, BATCH)
            if not rows:
                return
            made = {}
            if missing := {key: text for key, text, vector in rows if vector is None}:
                batches += 1
                made = await embed_packed(self._embeddings, missing)
                self._memories.save_vectors(model, made)
            self._append([key for key, _, _ in rows], matrix_of(saved or made[key] for key, _, saved in rows))

    def _append(self, ids: list[int], block: NDArray[np.float32]) -> None:
        start, end = len(self._ids), len(self._ids) + len(ids)
        if end > len(self._matrix):  # Doubling, so that a new memory does not copy all the others.
            grown = np.empty((2 * end, block.shape[1]), np.float32)
            if start:
                grown[:start] = self._matrix[:start]
            self._matrix = grown
        self._matrix[start:end] = block
        self._ids += ids
