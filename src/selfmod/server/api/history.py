"""Routes for an agent's generations, and for undoing them."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from selfmod.core.tree import Generation
from selfmod.server.schemas import Cursor, Limit, Page, Reason
from selfmod.server.state import Process

router = APIRouter(prefix="/agents/{agent}", tags=["history"])


@dataclass(frozen=True)
class Change(Generation):
    diff: str = ""


class Rollback(Reason):
    """Generation 0 is the agent as shipped."""

    generation: Annotated[int, Field(ge=0)]


@router.get("/generations")
async def list_generations(process: Process, cursor: Cursor = 0, limit: Limit = 50) -> Page[Generation]:
    """Newest first. The cursor is a generation's number, so new ones do not shift the pages."""
    items = process.records.log(limit, cursor or None)[::-1]
    return Page(items, (items[-1].generation - 1 or None) if items else None)


@router.get("/generations/{number}")
async def get_generation(process: Process, number: int) -> Change:
    return Change(**vars(process.generation(number)), diff=process.diff(number))


@router.post("/generations/{number}/revert")
async def revert(process: Process, number: int, body: Reason | None = None) -> Generation:
    """Undo that change alone, as a new generation."""
    return await process.revert(number, body.reason if body else "")


@router.post("/rollback")
async def rollback(process: Process, body: Rollback) -> Generation:
    """Return to a generation's tree, as a new generation."""
    return await process.rollback(body.generation, body.reason)
