"""Routes for runs: reading, pausing, stopping, retrying and pruning them."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, Query
from fastapi.responses import StreamingResponse

from selfmod.core.journal import JournalEntry
from selfmod.core.messages import Json
from selfmod.core.runs import Run
from selfmod.runtime.records import kind_of
from selfmod.server.schemas import Body, Cursor, Limit, Page, brief, page
from selfmod.server.sse import STREAMS, EventStream, event_frame
from selfmod.server.state import Process

router = APIRouter(prefix="/agents/{agent}", tags=["runs"])


@dataclass(frozen=True)
class JournalRow:
    id: int
    kind: str
    generation: int
    time: datetime
    body: dict[str, Json]


class Pruning(Body):
    """The events that were set aside stay, unless `set_aside`."""

    days: float
    set_aside: bool = False


@dataclass(frozen=True)
class Pruned:
    removed: int


async def _run(process: Process, run_id: str) -> Run:
    return process.run(run_id)


TheRun = Annotated[Run, Depends(_run)]


@router.get("/runs")
async def list_runs(
    process: Process, unfinished: bool = False, cursor: Cursor = 0, limit: Limit = 50
) -> Page[Run]:
    """Newest first, with long tasks and answers cut."""
    read = process.records.unfinished if unfinished else process.records.runs
    found = page(read(cursor + limit + 1), cursor, limit)
    return Page([brief(run) for run in found.items], found.next)


@router.get("/spending")
async def get_spending(
    process: Process, days: Annotated[int, Query(ge=1, le=366)] = 30
) -> dict[str, dict[str, float]]:
    """The budget's counters on each of the last UTC days, oldest first."""
    today = datetime.now(UTC).date()
    dates = [today - timedelta(back) for back in reversed(range(days))]
    return {day.isoformat(): process.records.spending(day) for day in dates}


@router.get("/set-aside")
async def list_set_aside(process: Process, cursor: Cursor = 0, limit: Limit = 50) -> Page[Run]:
    """The events that kept failing or met a limit, newest first."""
    found = page(process.set_aside(cursor + limit + 1), cursor, limit)
    return Page([brief(run) for run in found.items], found.next)


@router.post("/set-aside/retry", status_code=202)
async def retry_all(process: Process) -> list[str]:
    """Queue them all again, oldest first. Returns the ids of their runs."""
    return await process.retry_all()


@router.post("/prune")
async def prune_runs(process: Process, body: Pruning) -> Pruned:
    """Remove the runs that ended over `days` ago, with their journals."""
    return Pruned(await process.prune(body.days, set_aside=body.set_aside))


@router.get("/runs/{run_id}")
async def get_run(run: TheRun) -> Run:
    return run


@router.get("/runs/{run_id}/journal")
async def get_journal(
    process: Process, run: TheRun, cursor: Cursor = 0, limit: Limit = 200
) -> Page[JournalRow]:
    found = page(process.journal(run.id), cursor, limit)
    return Page([journal_entry(entry) for entry in found.items], found.next)


@router.get("/runs/{run_id}/events", response_class=StreamingResponse, responses=STREAMS)
async def follow_run(process: Process, run: TheRun) -> EventStream:
    """Its remaining events, until it ends or waits."""
    return EventStream(event_frame(event) async for event in process.follow(run))


@router.post("/runs/{run_id}/pause")
async def pause_run(process: Process, run: TheRun) -> Run:
    """Hold it at the end of its step."""
    process.pause(run.id)
    return process.run(run.id)


@router.post("/runs/{run_id}/resume")
async def resume_run(process: Process, run: TheRun) -> Run:
    process.pause(run.id, paused=False)
    return process.run(run.id)


@router.post("/runs/{run_id}/stop")
async def stop_run(process: Process, run: TheRun) -> Run:
    """One that is at work shows as stopped a moment later."""
    process.cancel(run.id)
    return process.run(run.id)


@router.post("/runs/{run_id}/retry", status_code=202)
async def retry_run(process: Process, run: TheRun) -> Run:
    """Queue a failed or stopped run again."""
    return process.retry(run.id)


def journal_entry(entry: JournalEntry) -> JournalRow:
    body = asdict(entry.body)
    body.pop("native", None)
    return JournalRow(entry.id, kind_of(entry), entry.generation, entry.time, body)
