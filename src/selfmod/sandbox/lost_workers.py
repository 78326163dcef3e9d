"""A worker that is lost through no fault of its code, and doing its job again."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from selfmod.core.errors import SandboxError

ATTEMPTS = 5

T = TypeVar("T")


class WorkerLost(SandboxError):
    """A job was cut short from outside, as when its worker or the fork parent is killed.

    It is an error and no `Outcome`, so that nothing can take it for a verdict on the code.
    """

    def __init__(self, cause: str) -> None:
        super().__init__(f"The sandbox failed through no fault of the code: {cause}.")


async def retry_if_lost(job: Callable[[], Awaitable[T]]) -> T:
    """Run `job`, which must be safe to repeat, and again if its worker is lost. The last loss is raised."""
    for _ in range(ATTEMPTS - 1):
        with suppress(WorkerLost):
            return await job()
    return await job()
