"""An agent's generations, and undoing them."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from selfmod.core.tree import Generation
from selfmod.server.errors import looking_up
from selfmod.server.hub import Process, TheHub
from selfmod.server.shapes import Cursor, Limit, Page, Reason

router = APIRouter(prefix="/agents/{agent}", tags=["history"])


@dataclass(frozen=True)
class Change(Generation):
    diff: str = ""


class Rollback(Reason):
    """Generation 0 is the agent as shipped."""

    generation: Annotated[int, Field(ge=0)]


@router.get("/generations")
async def list_generations(
    process: Process, hub: TheHub, cursor: Cursor = 0, limit: Limit = 50
) -> Page[Generation]:
    """Newest first. The cursor is a generation's number, so new ones do not shift the pages."""
    history = hub.records(process).history
    head = history.head()
    first = min(cursor or head, head)
    after = max(first - limit, 0)
    return Page(history.between(after + 1, first)[::-1], after or None)


@router.get("/generations/{number}")
async def get_generation(process: Process, number: int) -> Change:
    with looking_up():
        return Change(**vars(process.generation(number)), diff=process.diff(number))


@router.post("/generations/{number}/revert")
async def revert(process: Process, number: int, body: Reason | None = None) -> Generation:
    """Undo that change alone, as a new generation."""
    with looking_up():
        process.generation(number)
    return await process.revert(number, body.reason if body else "")


@router.post("/rollback")
async def rollback(process: Process, body: Rollback) -> Generation:
    """Return to a generation's tree, as a new generation."""
    if body.generation:
        with looking_up():
            process.generation(body.generation)
    return await process.rollback(body.generation, body.reason)
