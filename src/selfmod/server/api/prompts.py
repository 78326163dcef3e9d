"""Routes for the entries of an agent's system prompt."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from selfmod import PromptEntry, Room
from selfmod.core.errors import Conflict
from selfmod.core.names import DEFAULT_USER, label_key
from selfmod.core.tree import Generation
from selfmod.runtime.process import AgentProcess
from selfmod.server.schemas import Body, Cursor, Label, Limit, Page, page
from selfmod.server.state import Process

router = APIRouter(prefix="/agents/{agent}/prompts", tags=["prompts"])


@dataclass(frozen=True)
class SystemPrompt:
    text: str
    room: Room


class Target(Body):
    """With `generation`, as the list gave it, the request is a conflict if the entry has changed since."""

    label: Label
    user: Label = DEFAULT_USER
    generation: int | None = None


class Edit(Target):
    content: Annotated[str, Field(max_length=200_000)]


@router.get("")
async def list_prompts(
    process: Process, user: str | None = None, cursor: Cursor = 0, limit: Limit = 200
) -> Page[PromptEntry]:
    """The owner's entries, the shared ones, and those of `user`, or else of every user."""
    return page(process.prompts.list(user), cursor, limit)


@router.get("/system")
async def get_system_prompt(process: Process, user: str = DEFAULT_USER) -> SystemPrompt:
    """As this user's requests get it, with what the limits on entries leave."""
    return SystemPrompt(process.prompts.system(user), process.prompts.room(user))


@router.post("/edit")
async def edit_prompt(process: Process, body: Edit) -> Generation:
    _require_current(process, body)
    return await process.prompts.edit(body.label, body.content, body.user)


@router.post("/remove")
async def remove_prompt(process: Process, body: Target) -> Generation:
    _require_current(process, body)
    return await process.prompts.remove(body.label, body.user)


@router.post("/share")
async def share_prompt(process: Process, body: Target) -> Generation:
    """Move one user's entry to where every user gets it."""
    _require_current(process, body)
    return await process.prompts.share(body.label, body.user)


def _require_current(process: AgentProcess, target: Target) -> None:
    key = label_key(target.label)
    found = [entry for entry in process.prompts.list(target.user) if label_key(entry.label) == key]
    # The user's own comes last, and is the one meant.
    if found and target.generation not in (None, found[-1].generation):
        raise Conflict(f"The entry {target.label} has changed since you read it. Read it again.")
