"""Request and response schemas that several routes share, and paging."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Generic, TypeVar

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field

from selfmod.core.runs import Run
from selfmod.core.text import clip

BRIEF_CHARS = 2000

T = TypeVar("T")

Limit = Annotated[int, Query(ge=1, le=500)]
Cursor = Annotated[int, Query(ge=0, le=1_000_000_000, description="The `next` of the page before.")]
Label = Annotated[str, Field(min_length=1, max_length=200)]
Prose = Annotated[str, Field(max_length=10_000)]


class Body(BaseModel):
    """A misspelt key is an error, so that `usr` cannot send a task to the default user."""

    model_config = ConfigDict(extra="forbid")


class Reason(Body):
    reason: Prose = ""


@dataclass(frozen=True)
class Page(Generic[T]):
    """`next` is the `cursor` of the following page, if there is one."""

    items: list[T]
    next: int | None


def page(items: Sequence[T], cursor: int, limit: int) -> Page[T]:
    end = cursor + limit
    return Page(list(items[cursor:end]), end if len(items) > end else None)


def brief(run: Run) -> Run:
    """For lists and live events, since a task may be megabytes long."""
    return replace(run, task=clip(run.task, BRIEF_CHARS), answer=clip(run.answer, BRIEF_CHARS))
