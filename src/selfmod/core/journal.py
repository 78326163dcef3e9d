"""What the journal holds: the messages of a conversation, and the marks that recovery and compaction need."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeAlias

from selfmod.core.messages import Json, Message


@dataclass(frozen=True)
class Summary:
    """Stands in for every entry before `keep_from`. `task` repeats the current task, if that is among them."""

    text: str
    keep_from: int
    task: str | None = None
    sources: tuple[str, ...] = ()
    state: dict[str, Json] = field(default_factory=dict)


@dataclass(frozen=True)
class Contact:
    """A call is about to touch the outside world, or a task came from it. `source` is set if it is untrusted."""

    call_id: str | None
    action: str
    effect: bool
    source: str | None = None


@dataclass(frozen=True)
class State:
    """The program's `agent.state`, after a step that changed it."""

    value: dict[str, Json]


@dataclass(frozen=True)
class Use:
    """A call that the program made itself, with its result. The model does not see it."""

    call_id: str
    name: str
    arguments: str
    text: str
    ok: bool


@dataclass(frozen=True)
class Aside:
    """A question that the program put to a model outside the conversation, with its answer."""

    model: str
    question: str
    answer: str


@dataclass(frozen=True)
class Reload:
    """From here on the run is under another program."""

    generation: int
    pid: int


@dataclass(frozen=True)
class Withdrawal:
    """The provider refused the messages of this run, so later requests leave them out."""


Body: TypeAlias = Message | Summary | Contact | State | Use | Aside | Reload | Withdrawal


@dataclass(frozen=True)
class JournalEntry:
    id: int
    run: str
    generation: int
    body: Body
    time: datetime
