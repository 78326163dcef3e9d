"""What the journal holds: the messages of a conversation, and the marks that recovery and compaction need."""

from dataclasses import dataclass
from typing import TypeAlias

from selfmod.core.messages import Message


@dataclass(frozen=True)
class Summary:
    """Stands in for every entry before `keep_from`. `task` repeats the current task, if that is among them."""

    text: str
    keep_from: int
    task: str | None = None
    sources: tuple[str, ...] = ()


@dataclass(frozen=True)
class Contact:
    """A call is about to touch the outside world, or a task came from it. `source` is set if it is untrusted."""

    call_id: str | None
    action: str
    effect: bool
    source: str | None = None


Body: TypeAlias = Message | Summary | Contact


@dataclass(frozen=True)
class Entry:
    id: int
    run: str
    generation: int
    body: Body
