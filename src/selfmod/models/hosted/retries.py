"""How long a hosted model is waited for, and how often it is asked again."""

import random
from dataclasses import dataclass

from selfmod.core.errors import ModelError, Outage


class Transient(Outage):
    """A failure that the same request may not meet again."""

    def __init__(self, message: str, retry_after: float | None = None, certain: bool = False) -> None:
        super().__init__(message, certain)
        self.retry_after = retry_after


class Unreachable(Transient):
    """No connection was made. That is most often a wrong address, which waiting does not cure."""


@dataclass(frozen=True)
class Patience:
    """The retry policy and timeouts, in seconds. `deadline` and `max_characters` bound each attempt."""

    retries: int = 6
    connect_retries: int = 2
    first_wait: float = 0.5
    longest_wait: float = 60
    silence: float = 300
    deadline: float = 1800
    max_characters: int = 2_000_000

    def require_end(self, name: str, characters: int) -> None:
        if characters > self.max_characters:
            raise ModelError(
                f"{name} wrote more than {self.max_characters:,} characters without finishing. "
                "Ask for less, or use another model."
            )

    def wait(self, failure: Transient, retries_made: int) -> float | None:
        """How long to wait before the next attempt, or None to give up."""
        if retries_made >= (self.connect_retries if isinstance(failure, Unreachable) else self.retries):
            return None
        if failure.retry_after is not None:
            return min(failure.retry_after, self.longest_wait)
        # Jitter keeps conversations that failed together from coming back together.
        return min(self.first_wait * 2.0**retries_made * random.uniform(1, 1.25), self.longest_wait)
