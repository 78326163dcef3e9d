"""A cache for functions of objects that cannot be hashed."""

import weakref
from collections.abc import Callable
from typing import Generic, TypeVar

Source = TypeVar("Source")
Mapped = TypeVar("Mapped")


class IdentityCache(Generic[Source, Mapped]):
    """Remembers a function's result for each object while that object lives. It needs no hash."""

    def __init__(self, function: Callable[[Source], Mapped]) -> None:
        self._function = function
        self._known: dict[int, tuple[weakref.ref[Source], Mapped]] = {}

    def __call__(self, source: Source) -> Mapped:
        key, known = id(source), self._known
        if key not in known:
            known[key] = weakref.ref(source, lambda _: known.pop(key, None)), self._function(source)
        return known[key][1]
