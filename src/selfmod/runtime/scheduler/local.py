"""Works on runs in this process, with conversations side by side."""

import asyncio
import logging
from functools import partial

from selfmod.core.errors import SelfmodError
from selfmod.core.events import Finished, Progress, Started
from selfmod.core.runs import Run
from selfmod.runtime.scheduler.base import Lane, Scheduler, Watcher
from selfmod.runtime.scheduler.runner import Runner
from selfmod.services import Services
from selfmod.store.database import fence
from selfmod.store.runs import UNFINISHED

log = logging.getLogger("selfmod")


class LocalScheduler(Scheduler):
    holder: str

    def __init__(self, services: Services, runner: Runner) -> None:
        super().__init__(services, runner)
        self.holder = self._runs.new_holder()
        self._places = asyncio.Semaphore(services.config.concurrency)
        self._draining = False
        self._troubled = False  # Whether it has had to leave runs that it still holds.

    def follow(self, run: Run, watcher: Watcher | None = None) -> None:
        self._join(run, watcher)

    def listen(self) -> None:
        """Other processes report nothing but through the store."""

    def adopt(self) -> None:
        self._troubled |= self._runs.adopt(self.holder)
        self.recover()

    def recover(self) -> None:
        if self._troubled:
            for place in self._runs.held_by(self.holder):
                self._join(place)
            self._troubled = False

    def may_take(self, run: Run) -> bool:
        return not self._runs.held_elsewhere(run.id, self.holder)

    async def drain(self, seconds: float) -> None:
        self._draining = True
        if self.runner.active:
            await asyncio.wait(self.runner.active.values(), timeout=seconds)
            await asyncio.sleep(0)  # Their lanes record how they ended.

    async def close(self) -> None:
        await super().close()
        self._runs.release(self.holder)

    async def _serve(self, lane: Lane) -> None:
        try:
            while lane.runs:
                lane.woken.clear()
                turn = self._turn(lane)
                if turn and self._runs.take(turn, self.holder) and not turn.held:
                    async with self._places:
                        if self._draining:
                            return
                        await self._work_on(lane, turn.id)
                    continue
                self._report(lane, turn)
                if turn and lane.runs:
                    await self._park(lane, turn)
                else:
                    await asyncio.sleep(0)
        except Exception as error:
            log.error("%s", error, exc_info=not isinstance(error, SelfmodError))
            lane.tell_all(error)
            self._troubled = True
        del self._lanes[lane.user, lane.conversation]

    async def _work_on(self, lane: Lane, run_id: str) -> None:
        run = self._runs.get(run_id)
        if run is None or run.status not in UNFINISHED:  # It was withdrawn while it waited for a place.
            return
        if run.id not in lane.runs:
            lane.runs[run.id] = []
            lane.tell_all(
                Progress(f"First finishing an interrupted task of this conversation: {run.task[:200]}")
            )
        self._announce(run, Started(run.public()))
        unfenced = fence.set((run.id, self.holder))
        try:
            run = await self.runner.work_on(run, partial(self._emit, run))
        finally:
            fence.reset(unfenced)
        if run.status == "waiting":
            self._announce(run, Finished(run.public()))
        else:
            self._finished(run)
