"""The errors that selfmod raises. Each says what happened, to what, and what to do next."""

from datetime import datetime

from selfmod.core.messages import Usage
from selfmod.core.runs import WaitReason


class SelfmodError(Exception):
    """The base of every error that selfmod raises on purpose."""


class Refusal(SelfmodError):
    """A change or call was turned down and nothing changed. The text is written for a model to act on."""


class Conflict(Refusal):
    """A file that the patch touches has changed since its author read it."""


class ConfigError(SelfmodError):
    """The owner's configuration or request is wrong. `place` is the setting, so that a manifest can name its line."""

    def __init__(self, text: str, place: tuple[str | int, ...] = ()) -> None:
        super().__init__(text)
        self.place = place


class NotFound(ConfigError):
    """There is no such agent, run, approval, generation, tool, entry, memory or webhook."""


class WrongState(ConfigError):
    """The thing is there, but this cannot be done to it as it is now, such as approving what is decided."""


class Stop(SelfmodError):
    """The run has reached a limit."""


class Waiting(SelfmodError):
    """The work cannot go on yet. With no other `reason`, the owner has to decide on `approval`."""

    def __init__(
        self,
        text: str,
        approval: str | None = None,
        *,
        reason: WaitReason = "approval",
        until: datetime | None = None,
    ) -> None:
        super().__init__(text)
        self.approval, self.reason, self.until = approval, reason, until


class StoreError(SelfmodError):
    """The store cannot be read or written."""


class Moved(StoreError):
    """Another process holds the run now, so this one can write nothing for it."""


class SandboxError(SelfmodError):
    """The sandbox cannot start or prove itself, so no agent code runs."""


class ModelError(SelfmodError):
    """The model gave no reply, after whatever retries were worth making. `usage` is what those cost."""

    usage = Usage()


class Outage(ModelError):
    """The model cannot be used for now, whatever it is asked. Unless `certain`, this one request may be the cause."""

    def __init__(self, text: str, certain: bool = True) -> None:
        super().__init__(text)
        self.certain = certain


class Rejected(ModelError):
    """The provider refuses what the request holds, and would do so again."""


class ContextOverflow(ModelError):
    """The request does not fit in the model's context."""


class Busy(SelfmodError):
    """The agent's inbox is full, and the event or task was not taken."""


class Unsigned(SelfmodError):
    """A webhook's signature does not hold."""


class TooLarge(SelfmodError):
    """An input is past its limit."""


class Ended(SelfmodError):
    """The agent's mission is over, so it takes no more events."""
