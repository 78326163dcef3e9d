"""What an agent holds about its users."""

from typing import Annotated

from fastapi import APIRouter, Path, Query

from selfmod.core.memory import Memory
from selfmod.core.names import DEFAULT_USER, require_label
from selfmod.core.tree import Generation
from selfmod.server.errors import changing_state, looking_up
from selfmod.server.hub import Process, TheHub
from selfmod.server.shapes import Cursor, Limit, Page, page

router = APIRouter(prefix="/agents/{agent}", tags=["memories"])


@router.get("/memories")
async def search_memories(
    process: Process,
    query: Annotated[str, Query(max_length=10_000)] = "",
    user: str = DEFAULT_USER,
    cursor: Cursor = 0,
    limit: Limit = 50,
) -> Page[Memory]:
    """Best first, or with no query, newest first. The pages reach 10,000 deep."""
    return page(await process.memories.search(query, user, cursor + limit + 1), cursor, limit)


@router.delete("/memories/{memory_id}", status_code=204)
async def forget_memory(
    process: Process, memory_id: Annotated[int, Path(ge=0, lt=2**63)], user: str = DEFAULT_USER
) -> None:
    with looking_up():
        await process.memories.forget(memory_id, user)


@router.get("/users")
async def list_users(process: Process, hub: TheHub, cursor: Cursor = 0, limit: Limit = 200) -> Page[str]:
    """Those who have had a run."""
    return page(sorted(hub.records(process).runs.users()), cursor, limit)


@router.delete("/users/{user:path}")
async def erase_user(process: Process, user: str) -> Generation:
    """Remove a user's conversations, entries, memories and recorded calls for good."""
    user = require_label("a user", user)
    with changing_state():
        return await process.erase_user(user)
