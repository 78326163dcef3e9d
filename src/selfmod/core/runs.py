"""A run: one task, worked on in steps until it is answered."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

MAX_TASK_CHARS = 4_000_000

Status: TypeAlias = Literal["queued", "running", "waiting", "done", "stopped", "failed"]


@dataclass(frozen=True)
class Run:
    """`error` says why a run is waiting, stopped or failed. `generation` is the last one that it saw."""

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
