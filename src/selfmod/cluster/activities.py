"""What a worker does when Temporal calls on it: one run of a conversation, or one tick of a schedule."""

import asyncio
import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from temporalio import activity
from temporalio.exceptions import ApplicationError

from selfmod.core.errors import Ended, Moved, SelfmodError, StoreError
from selfmod.core.events import Started
from selfmod.core.runs import RunRecord
from selfmod.runtime.reflection.schedule import reflect_if_due
from selfmod.runtime.running_agent import RunningAgent
from selfmod.runtime.scheduler.worker_events import Reporter
from selfmod.runtime.shared_resources import Host
from selfmod.store.database import fence
from selfmod.store.temporal_outbox import TemporalOutbox

BEAT_SECONDS = 1
CROWDED_SECONDS = 1
STRANGER_SECONDS = 10
LONGEST_SLEEP = 600
REFLECTION = ":reflection"  # No trigger's id has a colon.

log = logging.getLogger("selfmod")


class Activities:
    def __init__(self, host: Host[RunningAgent]) -> None:
        self._host = host
        self._turns = TemporalOutbox(host.store.database)
        self._working: dict[str, asyncio.Task[RunRecord]] = {}
        self._complaint = ""
        self._strangers: set[str] = set()

    @activity.defn
    async def take_turn(self, agent: str, conversation: str) -> float | None:
        if not (running := self._live(agent)):
            return STRANGER_SECONDS
        with self._discreet():
            runs, clock = running.services.records.runs, running.services.clock
            place = self._turns.place_of(agent, conversation)
            if not place or not (turn := runs.turn(*place, clock.now())):
                return None
            if not turn.held:
                attempt = int(activity.info().current_attempt_scheduled_time.timestamp() * 1e6)
                if not (
                    holder := self._turns.claim(
                        agent, place, turn, attempt, running.services.config.concurrency
                    )
                ):
                    return CROWDED_SECONDS * (0.5 + random.random())
                if (await self._work(running, turn.id, holder)).status != "waiting":
                    return 0 if runs.turn(*place, clock.now()) else None
            self._turns.park(
                agent, place, turn.id
            )  # The relay starts this workflow again when the wait is over.
            return None

    @activity.defn
    async def tick(self, agent: str, trigger: str) -> float | None:
        if not (running := self._live(agent)):
            return STRANGER_SECONDS
        with self._discreet(), suppress(Ended):
            if trigger == REFLECTION:
                due = (
                    await reflect_if_due(running.toolbox, running.scheduler.add) if running.reflects else None
                )
            else:
                found = running.triggers.active().get(trigger)
                due = running.listeners.tick(found) if found and found.config.type == "cron" else None
            if due:
                return min(LONGEST_SLEEP, max(0.01, (due - running.services.clock.now()).total_seconds()))
        return None

    async def _work(self, running: RunningAgent, run_id: str, holder: str) -> RunRecord:
        # This very worker may have had the run before. That attempt is fenced off, and must be gone before this one.
        while earlier := self._working.get(run_id):
            earlier.cancel()
            await asyncio.wait([earlier])
        task = self._working[run_id] = asyncio.create_task(self._fenced(running, run_id, holder))
        task.add_done_callback(lambda _: self._working.pop(run_id))
        try:
            while not (await asyncio.wait([task], timeout=BEAT_SECONDS))[0]:
                activity.heartbeat()
                with suppress(StoreError):
                    if running.services.records.runs.order_for(run_id) == "stop":  # A step may be long.
                        running.scheduler.cancel(run_id)
        finally:
            task.cancel()
            await asyncio.wait([task])
        if task.cancelled():
            raise Moved(f"The run {run_id} has been begun again.")
        return task.result()

    async def _fenced(self, running: RunningAgent, run_id: str, holder: str) -> RunRecord:
        fence.set((run_id, holder))
        # Read only now, when no earlier holder can write to it.
        run = running.services.records.runs.get(run_id)
        if run is None:
            raise Moved(f"The run {run_id} has been erased.")
        reporter, ended = Reporter(self._host.channel, running.services.records.name, run), False
        reporter.emit(Started(run))
        try:
            run, ended = await running.scheduler.runner.work_on(run, reporter.emit), True
        finally:
            reporter.send(ended)
        if run.status == "failed":
            log.warning("RunRecord %s of %s failed: %s", run.id, running.services.records.name, run.error)
        return run

    def _live(self, agent: str) -> RunningAgent | None:
        """Another worker may have it, as during a rolling restart."""
        if agent not in self._host.agents and agent not in self._strangers:
            self._strangers.add(agent)
            log.warning("This worker has no agent named %s, and leaves its work to others.", agent)
        return self._host.agents.get(agent)

    @contextmanager
    def _discreet(self) -> Iterator[None]:
        """Temporal keeps a failure's text, which could quote anything. It gets the kind alone."""
        kind = None
        try:
            yield
        except Exception as error:
            kind = type(error).__name__
            if str(error) != self._complaint:
                log.warning("%s", error, exc_info=not isinstance(error, SelfmodError))
            self._complaint = str(error)
        if kind:
            raise ApplicationError("See the worker's log.", type=kind)
