"""Routes for memories and users: searching, forgetting and erasing."""

from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import JSONResponse

from selfmod.core.erasure import Erasure, Remains
from selfmod.core.memory import Memory
from selfmod.core.names import DEFAULT_USER
from selfmod.server.schemas import Cursor, Limit, Page, page
from selfmod.server.state import Process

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


@router.delete(
    "/memories/{memory_id}", status_code=204, responses={200: {"model": Remains}, 202: {"model": Remains}}
)
async def forget_memory(
    process: Process, memory_id: Annotated[int, Path(ge=0, lt=2**63)], user: str = DEFAULT_USER
) -> Response:
    """If its text is not yet gone from the disk, the body says so: with 202 if selfmod will see to that."""
    remains = await process.memories.forget(memory_id, user)
    return JSONResponse(asdict(remains), _status(remains)) if remains else Response(status_code=204)


@router.get("/users")
async def list_users(process: Process, cursor: Cursor = 0, limit: Limit = 200) -> Page[str]:
    """Those who have had a run."""
    return page(process.records.users(), cursor, limit)


@router.delete("/users/{user:path}", responses={202: {"model": Erasure}})
async def erase_user(process: Process, user: str, response: Response) -> Erasure:
    """Remove all that is a user's, for good. `remains` is set if it is not yet gone from the disk."""
    erasure = await process.erase_user(user)
    response.status_code = _status(erasure.remains)
    return erasure


def _status(remains: Remains | None) -> int:
    return 202 if remains and remains.pending else 200
