"""What a run reports while it works."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from selfmod.core.messages import ToolCall, ToolResult
from selfmod.core.runs import Run
from selfmod.core.tree import Check, Generation


@dataclass(frozen=True)
class Started:
    """The first event of a run. It has been stored, and may still wait for its turn."""

    run: Run


@dataclass(frozen=True)
class Text:
    """The next piece of the model's reply."""

    text: str


@dataclass(frozen=True)
class Draft:
    """The next piece of code that the model is writing. The call that follows holds all of it."""

    text: str


@dataclass(frozen=True)
class Retrying:
    """The request failed and will be sent again. Discard the text that it streamed."""

    reason: str


@dataclass(frozen=True)
class Progress:
    """Slow work has begun, such as loading a model."""

    text: str


@dataclass(frozen=True)
class ToolCalled:
    call: ToolCall


@dataclass(frozen=True)
class ToolReturned:
    result: ToolResult


@dataclass(frozen=True)
class Checked:
    check: Check


@dataclass(frozen=True)
class Changed:
    generation: Generation


@dataclass(frozen=True)
class Reloaded:
    """The run goes on under the program of this generation."""

    generation: int


@dataclass(frozen=True)
class Finished:
    """The last event of a run."""

    run: Run


Event: TypeAlias = (
    Started
    | Text
    | Draft
    | Retrying
    | Progress
    | ToolCalled
    | ToolReturned
    | Checked
    | Changed
    | Reloaded
    | Finished
)
Emit: TypeAlias = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The `Emit` for when nobody is watching."""
