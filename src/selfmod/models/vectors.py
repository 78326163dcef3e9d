"""Embedding vectors as searches keep them: of length one, and packed as bytes for the store."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from selfmod.models.embeddings import Embeddings

BATCH = 128

Key = TypeVar("Key")


def unit(vector: Sequence[float]) -> NDArray[np.float32]:
    array = np.asarray(vector, "<f4")
    return np.asarray(array / (np.linalg.norm(array) or 1), "<f4")


async def embed_packed(embeddings: Embeddings, texts: Mapping[Key, str]) -> dict[Key, bytes]:
    vectors = await embeddings.embed(list(texts.values()), query=False)
    return {key: unit(vector).tobytes() for key, vector in zip(texts, vectors, strict=True)}


def matrix_of(packed: Iterable[bytes]) -> NDArray[np.float32]:
    return np.stack([np.frombuffer(each, "<f4") for each in packed])
