"""Routes for conversations and the transcripts of their runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from fastapi import APIRouter

from selfmod.core.approvals import Approval
from selfmod.core.names import DEFAULT_USER
from selfmod.core.runs import Run
from selfmod.core.tree import Generation
from selfmod.server.api.runs import JournalRow, TheRun, journal_entry
from selfmod.server.schemas import Cursor, Limit, Page, brief, page
from selfmod.server.state import Process

MAX_ENTRIES = 300

router = APIRouter(prefix="/agents/{agent}", tags=["conversations"])


@dataclass(frozen=True)
class Transcript:
    """`journal` holds the run's newest entries, and `omitted` counts the others. `approval` is its last.

    `order` is a `pause` or `stop` that it has been given, which takes effect when its step ends.
    """

    run: Run
    journal: list[JournalRow]
    omitted: int
    changes: list[Generation]
    approval: Approval | None
    order: str | None


@router.get("/conversations")
async def list_conversations(
    process: Process, user: str = DEFAULT_USER, cursor: Cursor = 0, limit: Limit = 50
) -> Page[Run]:
    """The first task of each, for the latest conversation first."""
    found = page(process.records.conversations(user, cursor + limit + 1), cursor, limit)
    return Page([brief(run) for run in found.items], found.next)


@router.get("/conversations/{name:path}")
async def get_conversation(
    process: Process, name: str, user: str = DEFAULT_USER, cursor: Cursor = 0, limit: Limit = 20
) -> Page[Transcript]:
    """Its runs, newest first."""
    found = page(process.records.conversation(name, user, cursor + limit + 1), cursor, limit)
    return Page(_transcripts(process, found.items), found.next)


@router.get("/runs/{run_id}/transcript")
async def get_transcript(process: Process, run: TheRun) -> Transcript:
    return _transcripts(process, [run])[0]


def _transcripts(process: Process, runs: Sequence[Run]) -> list[Transcript]:
    return [
        Transcript(
            each.run,
            [journal_entry(entry) for entry in each.journal[-MAX_ENTRIES:]],
            max(0, len(each.journal) - MAX_ENTRIES),
            each.changes,
            each.approval,
            each.order,
        )
        for each in process.records.transcripts(runs)
    ]
