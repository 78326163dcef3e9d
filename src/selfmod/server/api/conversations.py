"""Conversations, each as its runs with what they did."""

from collections.abc import Sequence
from dataclasses import dataclass

from fastapi import APIRouter

from selfmod.core.approvals import Approval
from selfmod.core.names import DEFAULT_USER
from selfmod.core.runs import Run
from selfmod.core.tree import Generation
from selfmod.server.api.runs import JournalRow, TheRun, journal_entry
from selfmod.server.hub import Process, TheHub
from selfmod.server.shapes import Cursor, Limit, Page, brief, page
from selfmod.store import Records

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
    process: Process, hub: TheHub, user: str = DEFAULT_USER, cursor: Cursor = 0, limit: Limit = 50
) -> Page[Run]:
    """The first task of each, for the latest conversation first."""
    found = page(hub.records(process).runs.openers(user, cursor + limit + 1), cursor, limit)
    return Page([brief(run) for run in found.items], found.next)


@router.get("/conversations/{name:path}")
async def get_conversation(
    process: Process, hub: TheHub, name: str, user: str = DEFAULT_USER, cursor: Cursor = 0, limit: Limit = 20
) -> Page[Transcript]:
    """Its runs, newest first."""
    records = hub.records(process)
    found = page(records.runs.in_conversation(user, name, cursor + limit + 1), cursor, limit)
    return Page(_transcripts(records, found.items), found.next)


@router.get("/runs/{run_id}/transcript")
async def get_transcript(process: Process, hub: TheHub, run: TheRun) -> Transcript:
    return _transcripts(hub.records(process), [run])[0]


def _transcripts(records: Records, runs: Sequence[Run]) -> list[Transcript]:
    changes = records.history.made_in([run.id for run in runs]) if runs else []
    transcripts = []
    for run in runs:
        entries = records.journal.of_run(run.id)
        transcripts.append(
            Transcript(
                run,
                [journal_entry(entry) for entry in entries[-MAX_ENTRIES:]],
                max(0, len(entries) - MAX_ENTRIES),
                [change for change in changes if change.run == run.id],
                records.approvals.get(run.approval) if run.approval else None,
                records.runs.order_for(run.id),
            )
        )
    return transcripts
