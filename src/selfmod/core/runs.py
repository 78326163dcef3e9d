"""A run: one task, worked on in steps until it is answered."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, TypeAlias

from selfmod.core.messages import Json
from selfmod.core.text import one_line

MAX_TASK_CHARS = 4_000_000
# How the name of a conversation starts that holds a trigger's events, or another agent's messages.
EVENTS, MESSAGES = "trigger:", "agent:"
CANCELLED = "The run was cancelled."

COUNTERS = (
    "model_calls",
    "tool_calls",
    "irreversible_calls",
    "input_tokens",
    "output_tokens",
    "tokens",
    "dollars",
)
RunKind: TypeAlias = Literal["task", "objective", "reflection", "spark", "report", "guest", "completion"]
Status: TypeAlias = Literal["queued", "running", "waiting", "done", "stopped", "failed"]
WaitReason: TypeAlias = Literal["approval", "budget", "retry", "outage", "paused", "suspended"]


@dataclass(frozen=True)
class Wait:
    """Why a run waits. It is tried again at `until`, if that is set, and else when the reason is gone."""

    reason: WaitReason
    since: datetime
    until: datetime | None = None


@dataclass(frozen=True)
class Run:
    """`error` says why a run is waiting, stopped or failed. `generation` is the last one that it saw.

    - `wait`: set while its status is `waiting`.
    - `approval`: the last one that it waited for.
    - `root`: runs with the same one share a budget.
    - `sources`: the untrusted texts that it has read.
    - `trigger`: set for an event, which nobody waits for, and which is therefore tried again if it fails.
    - `attempts`: how often an event has failed since it was queued.
    - `tokens_estimated`, `cost_unknown`: whether a reply came with no usage, or from a model with no known price.
    - `spent_earlier`: its counters when it was last retried. Its budget counts from there.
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
    steps: int = 0
    checkpoint: str = ""
    continuations: int = 0
    trigger: str | None = None
    attempts: int = 0
    tokens_estimated: bool = False
    cost_unknown: bool = False
    spent_earlier: dict[str, float] = field(default_factory=dict)
    options: dict[str, Json] = field(default_factory=dict)
    wait: Wait | None = None

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def spent(self, counter: str) -> float:
        """How much a counter has grown since the last retry."""
        total: float = getattr(self, counter)
        return total - self.spent_earlier.get(counter, 0)


@dataclass(frozen=True)
class RunRecord(Run):
    """A run as it is stored, with what the runtime needs in order to go on with it.

    - `findings`: the keys of the evidence that started a reflection.
    - `step_from`: the journal entry after which an edited program's unfinished step began.
    - `program`: stands for the one that took its last step.
    - `more`: whether this turn of an objective has set a `checkpoint`.
    - `hops`: how many messages between agents led to it.
    - `refused`: whether it failed because the provider refused what it sent.
    """

    findings: tuple[str, ...] = ()
    step_from: int | None = None
    program: str | None = None
    more: bool = False
    hops: int = 0
    refused: bool = False

    def public(self) -> Run:
        return Run(**{name: getattr(self, name) for name in Run.__match_args__})


def exchange(run: Run) -> str:
    """Its task and outcome, briefly, for a model to read."""
    task, outcome = (one_line(text, 500) for text in (run.task, run.answer or run.error))
    return f"User: {task}\nYou: {outcome}"
