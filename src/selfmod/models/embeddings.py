"""Turns texts into vectors, with a local model, one that pydantic-ai names, or a function of the owner's."""

import asyncio
import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any

from selfmod.core.errors import ModelError

SECONDS = 30


class Embeddings:
    def __init__(self, choice: str | Callable[..., Any]) -> None:
        self.name = (
            choice
            if isinstance(choice, str)
            else f"python:{getattr(choice, '__qualname__', type(choice).__name__)}"
        )
        self._choice = choice
        self._embedder: Any = None

    async def embed(self, texts: list[str], *, query: bool) -> Sequence[Sequence[float]]:
        try:
            # A local model may have to be downloaded first.
            async with asyncio.timeout(None if self.name.startswith("local:") else SECONDS):
                vectors = await self._embed(texts, query)
        except ModelError:
            raise
        except Exception as error:
            # Only the kind of error is passed on: its text can quote a key or a memory.
            raise ModelError(f"The embedding model {self.name} failed with {type(error).__name__}.") from None
        if len(vectors) != len(texts):
            raise ModelError(
                f"The embedding model {self.name} gave {len(vectors)} vectors for {len(texts)} texts."
            )
        return vectors

    async def _embed(self, texts: list[str], query: bool) -> Sequence[Sequence[float]]:
        if not isinstance(self._choice, str):
            result = await asyncio.to_thread(self._choice, texts)
            return list(await result if inspect.isawaitable(result) else result)
        if self._choice.startswith("local:"):
            return await asyncio.to_thread(_encoded, self._choice.removeprefix("local:"), texts)
        self._embedder = self._embedder or await asyncio.to_thread(_embedder, self._choice)
        return list(
            (await self._embedder.embed(texts, input_type="query" if query else "document")).embeddings
        )


def _encoded(source: str, texts: list[str]) -> list[list[float]]:
    from selfmod.models.encoder import encode

    return encode(source, texts)


def _embedder(name: str) -> Any:
    os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    from pydantic_ai import Embedder

    return Embedder(name, defer_model_check=False, instrument=False)
