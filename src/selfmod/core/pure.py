"""The mark for an owner's function that has no effect."""

from collections.abc import Callable
from typing import TypeVar

F = TypeVar("F", bound=Callable[..., object])


def pure(function: F) -> F:
    """Promise that `function` only computes. The gate's checks may then call it, and a crash may repeat it."""
    function.__dict__["__selfmod_pure__"] = True
    return function


def is_pure(function: Callable[..., object]) -> bool:
    return bool(getattr(function, "__selfmod_pure__", False))
