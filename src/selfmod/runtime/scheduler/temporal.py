"""Leaves runs to Temporal's workers. It stores them, and relays what the workers report."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from selfmod.core.errors import StoreError
from selfmod.core.events import Event, Finished, Progress, Started
from selfmod.core.runs import Run
from selfmod.runtime.scheduler.base import Lane, Scheduler, Watcher
from selfmod.runtime.scheduler.runner import Runner
from selfmod.services import Services
from selfmod.store.runs import UNFINISHED

LOOK_SECONDS = 1
PATIENCE_SECONDS = 5


class TemporalScheduler(Scheduler):
    """It has a lane only for a conversation that somebody watches. The workers see to all else."""

    def __init__(self, services: Services, runner: Runner, listen: Callable[[], None]) -> None:
        super().__init__(services, runner)
        self.agent, self._listen = services.records.name, listen

    def follow(self, run: Run, watcher: Watcher | None = None) -> None:
        if watcher:
            self.listen()
            self._join(run, watcher)

    def listen(self) -> None:
        self._listen()

    def adopt(self) -> None:
        """Temporal gives a dead worker's runs to another."""

    def recover(self) -> None:
        """Temporal tries a failed turn again."""

    def may_take(self, run: Run) -> bool:
        return True

    async def drain(self, seconds: float) -> None:
        """A worker is drained by Temporal, before its agents stop."""

    def receive(self, run_id: str, events: list[Event | None], ended: bool) -> None:
        """What a worker has reported. None stands for the start."""
        watched = any(run_id in lane.runs for lane in self._lanes.values())
        if not (run := self._runs.get(run_id) if watched or self.observers else None):
            return
        for event in events:
            self._emit(run, event or Started(run.public()))
        if ended and run.status not in UNFINISHED:
            self._finished(run)
        elif ended and run.status == "waiting":
            self._announce(run, Finished(run.public()))
        if lane := self._lanes.get((run.user, run.conversation)):
            if ended and run.status == "waiting":
                self._report(lane, self._turn(lane))
            lane.woken.set()

    async def _serve(self, lane: Lane) -> None:
        """The store has the last word, since reports can be lost. It is asked late, so that they can arrive first."""
        since, hinted = time.monotonic(), False
        while any(lane.runs.values()):
            lane.woken.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(lane.woken.wait(), LOOK_SECONDS)
                continue
            with suppress(StoreError):  # The run is stored, and goes on when the store is back.
                turn = self._turn(lane)
                await asyncio.sleep(LOOK_SECONDS / 5)
                if lane.woken.is_set():
                    continue
                if turn is None or turn.id not in lane.runs or turn.held:
                    self._report(lane, turn)
                if turn and turn.held and any(lane.runs.values()):
                    await self._park(lane, turn)
                elif (
                    turn
                    and turn.status != "running"
                    and not hinted
                    and time.monotonic() > since + PATIENCE_SECONDS
                ):
                    hinted = True
                    lane.tell_all(Progress("Waiting for a worker. `selfmod worker` starts one."))
        del self._lanes[lane.user, lane.conversation]
