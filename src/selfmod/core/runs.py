"""A run: one task, worked on in steps until it is answered."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, TypeAlias

from selfmod.core.messages import Json

MAX_TASK_CHARS = 4_000_000
PAUSED = "The run is paused."
SUSPENDED = "suspended"  # The mark that tells workers so.
CANCELLED = "The run was cancelled."

RunKind: TypeAlias = Literal["task", "objective", "reflection", "spark", "report", "guest", "completion"]
Status: TypeAlias = Literal["queued", "running", "waiting", "done", "stopped", "failed"]


@dataclass(frozen=True)
class Run:
    """`error` says why a run is waiting, stopped or failed. `generation` is the last one that it saw.

    - `approval`: the last one that it waited for.
    - `root`: runs with the same one share a budget.
    - `sources`: the untrusted texts that it has read.
    - `findings`: the keys of the evidence that started a reflection.
    - `step_from`: the journal entry after which an edited program's unfinished step began.
    - `program`: stands for the one that took its last step.
    - `more`: whether this turn of an objective has set a `checkpoint`.
    - `trigger`: set for an event, which nobody waits for, and which is therefore tried again if it fails.
    - `hops`: how many messages between agents led to it.
    - `options`: the command line's additions to the configuration, which apply again when it is resumed.
    """

    id: str
    user: str
    conversation: str
    task: str
    created_at: datetime
    status: Status = "queued"
    answer: str = ""
    error: str = ""
    generation: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float = 0.0
    irreversible_calls: int = 0
    approval: str | None = None
    kind: RunKind = "task"
    parent: str | None = None
    root: str | None = None
    sources: tuple[str, ...] = ()
    findings: tuple[str, ...] = ()
    steps: int = 0
    step_from: int | None = None
    program: str | None = None
    checkpoint: str = ""
    more: bool = False
    continuations: int = 0
    trigger: str | None = None
    hops: int = 0
    attempts: int = 0
    retry_at: datetime | None = None
    options: dict[str, Json] = field(default_factory=dict)

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def waits_for_budget(self) -> bool:
        asks = self.approval is not None and self.approval in self.error
        return self.status == "waiting" and not (asks or self.retry_at or self.error == PAUSED)
