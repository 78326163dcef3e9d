"""An agent's runs, and the owner's orders about them."""

from collections.abc import AsyncGenerator
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, Query

from selfmod.core.events import Finished, Started
from selfmod.core.journal import JournalEntry
from selfmod.core.messages import Json
from selfmod.core.runs import Run
from selfmod.server.errors import changing_state, looking_up
from selfmod.server.hub import Process, TheHub
from selfmod.server.shapes import Body, Cursor, Limit, Page, brief, page
from selfmod.server.sse import EventStream, event_frame
from selfmod.store.journal import KINDS
from selfmod.store.runs import UNFINISHED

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
    with looking_up():
        return process.run(run_id)


TheRun = Annotated[Run, Depends(_run)]


@router.get("/runs")
async def list_runs(
    process: Process, hub: TheHub, unfinished: bool = False, cursor: Cursor = 0, limit: Limit = 50
) -> Page[Run]:
    """Newest first, with long tasks and answers cut."""
    runs = hub.records(process).runs
    found = page(
        runs.unfinished(cursor + limit + 1)[::-1] if unfinished else runs.newest(cursor + limit + 1),
        cursor,
        limit,
    )
    return Page([brief(run) for run in found.items], found.next)


@router.get("/spending")
async def get_spending(
    process: Process, hub: TheHub, days: Annotated[int, Query(ge=1, le=366)] = 30
) -> dict[str, dict[str, float]]:
    """The budget's counters on each of the last UTC days, oldest first."""
    today, spending = datetime.now(UTC).date(), hub.records(process).spending
    dates = [(today - timedelta(back)).isoformat() for back in reversed(range(days))]
    return {day: spending.on(day) for day in dates}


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


@router.get("/runs/{run_id}/events", response_class=EventStream)
async def follow_run(process: Process, run: TheRun) -> EventStream:
    """Its remaining events, until it ends or waits."""

    async def frames() -> AsyncGenerator[str, None]:
        if run.status in UNFINISHED:
            async for event in process.follow(run):
                yield event_frame(event)
        else:  # To follow it would announce its end to everyone a second time.
            yield event_frame(Started(run)) + event_frame(Finished(run))

    return EventStream(frames())


@router.post("/runs/{run_id}/pause")
async def pause_run(process: Process, run: TheRun) -> Run:
    """Hold it at the end of its step."""
    with changing_state():
        process.pause(run.id)
    return process.run(run.id)


@router.post("/runs/{run_id}/resume")
async def resume_run(process: Process, run: TheRun) -> Run:
    with changing_state():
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
    with changing_state():
        return process.retry(run.id)


def journal_entry(entry: JournalEntry) -> JournalRow:
    body = asdict(entry.body)
    body.pop("native", None)
    return JournalRow(entry.id, KINDS[type(entry.body)], entry.generation, entry.time, body)
