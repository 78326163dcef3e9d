"""Ranks tools for a request: by their words, and by their meaning where there is an embedding model."""

import asyncio
import logging
import re
import sqlite3
import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from selfmod.core.digest import digest
from selfmod.core.errors import ModelError
from selfmod.core.messages import ToolSpec
from selfmod.core.search_terms import key_words, words_of
from selfmod.core.text import clip
from selfmod.models.embeddings import Embeddings
from selfmod.models.vectors import BATCH, embed_packed, matrix_of, unit
from selfmod.services import Services

MAX_QUERY_CHARS = 1000
MAX_TERMS = 64
WORDS_WEIGHT = 0.01  # What the best match by words adds to a cosine: enough to tell apart names and codes.
RETRY_SECONDS = 600

log = logging.getLogger("selfmod")


def _text(spec: ToolSpec) -> str:
    def spaced(name: str) -> str:
        return re.sub(r"[_-]+|(?<=[a-z])(?=[A-Z])", " ", name)

    parameters = ", ".join(map(spaced, spec.parameters.get("properties", ())))
    return f"{spaced(spec.name)}: {spec.description[:600]} ({parameters[:200]})"


class ToolSearch:
    def __init__(self, services: Services) -> None:
        config = services.config.library
        model = config.embedding_model if config.search_by_meaning else None
        self._embeddings = Embeddings(model) if model else None
        self._stored, self._history = services.records.tool_vectors, services.records.history
        self._specs: Sequence[ToolSpec] = ()
        self._texts: list[str] = []
        self._rows: dict[str, int] = {}
        self._places: dict[int, int] = {}
        self._index = sqlite3.connect(":memory:")
        self._index.execute("CREATE VIRTUAL TABLE tools USING fts5(words, tokenize='porter ascii')")
        self._vectors: dict[str, bytes] | None = None
        self._matrix: NDArray[np.float32] | None = None
        self._retry_at = 0.0
        self._turn = asyncio.Lock()

    async def ranked(self, specs: Sequence[ToolSpec], query: str, limit: int) -> list[ToolSpec]:
        """Best first. What is worked out about `specs` is kept for as long as the same object is passed."""
        query = clip(query, MAX_QUERY_CHARS)
        async with self._turn:
            if specs is not self._specs:
                self._read(specs)
            scores = WORDS_WEIGHT * self._by_words(query) + await self._by_meaning(query)
        return [specs[place] for place in np.argsort(-scores, kind="stable")[:limit] if scores[place] > 0]

    def close(self) -> None:
        self._index.close()

    def _read(self, specs: Sequence[ToolSpec]) -> None:
        self._specs, self._texts, self._matrix = specs, list(map(_text, specs)), None
        keys = [f"{spec.name} {text}" for spec, text in zip(specs, self._texts, strict=True)]
        for key in self._rows.keys() - keys:
            self._index.execute("DELETE FROM tools WHERE rowid = ?", [self._rows.pop(key)])
        for key, text in zip(keys, self._texts, strict=True):
            if key not in self._rows:
                added = self._index.execute("INSERT INTO tools VALUES (?)", [" ".join(words_of(text))])
                self._rows[key] = added.lastrowid or 0
        self._places = {self._rows[key]: place for place, key in enumerate(keys)}

    def _by_words(self, query: str) -> NDArray[np.float64]:
        scores = np.zeros(len(self._specs))
        if terms := " OR ".join(f'"{word}"' for word in key_words(query)[:MAX_TERMS]):
            for row, score in self._index.execute("SELECT rowid, -bm25(tools) FROM tools(?)", [terms]):
                scores[self._places[row]] = score
        return scores / (scores.max(initial=0) or 1)

    async def _by_meaning(self, query: str) -> NDArray[np.float32] | float:
        if not (self._embeddings and self._specs and query.strip()) or time.monotonic() < self._retry_at:
            return 0
        try:
            if self._matrix is None:
                self._matrix = await self._embedded(self._embeddings)
            (vector,) = await self._embeddings.embed([query], query=True)
            return self._matrix @ unit(vector)
        except (ModelError, ValueError) as error:  # The second is for vectors that differ in length.
            log.warning("%s For now, tools are found by their words alone.", error)
            self._retry_at = time.monotonic() + RETRY_SECONDS
            return 0

    async def _embedded(self, embeddings: Embeddings) -> NDArray[np.float32]:
        known = self._vectors = self._stored.all() if self._vectors is None else self._vectors
        keys = [digest(embeddings.name, text)[:32] for text in self._texts]
        missing = [(key, text) for key, text in zip(keys, self._texts, strict=True) if key not in known]
        for start in range(0, len(missing), BATCH):
            made = await embed_packed(embeddings, dict(missing[start : start + BATCH]))
            self._stored.change(made)
            known |= made
        # Those of other users' tools, and of a server that is down for a while, are worth keeping.
        if len(known) > 2 * len(keys) + len(self._history.tree().files):
            self._stored.change({}, known.keys() - keys)
            self._vectors = {key: known[key] for key in keys}
        return matrix_of(known[key] for key in keys)
