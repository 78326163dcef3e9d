"""The inbox of an agent that runs on workers. It stores runs for them, and relays what they report."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from selfmod.core.errors import StoreError
from selfmod.core.events import Emit, Event, Finished, Progress, Retrying, Started, Text, ToolCalled
from selfmod.core.runs import Run
from selfmod.runtime.inbox import Inbox, Lane, Watcher
from selfmod.runtime.work import Services
from selfmod.store.runs import UNFINISHED
from selfmod.toolbox import Toolbox

LOOK_SECONDS = 1
PATIENCE_SECONDS = 5


class Handoff(Inbox):
    def __init__(self, toolbox: Toolbox, services: Services, listen: Callable[[], None]) -> None:
        super().__init__(toolbox, services)
        self.holder = None
        self._listen = listen

    def listen(self) -> None:
        self._listen()

    def add(self, run: Run, watcher: Watcher | None = None) -> None:
        if watcher:
            self.listen()  # First, so that no event comes too soon.
        super().add(run, watcher)

    def follow(self, run: Run, watcher: Watcher | None = None) -> None:
        if watcher:
            self.listen()
            super().follow(run, _completing(watcher))

    def may_take(self, run: Run) -> bool:
        return True

    def receive(self, run_id: str, events: list[Event | None], ended: bool) -> None:
        """What a worker has reported. None stands for the start."""
        watched = any(run_id in lane.runs for lane in self._lanes.values())
        if not (run := self._runs.get(run_id) if watched or self.observers else None):
            return
        lane = self._lanes.get((run.user, run.conversation), Lane())
        for event in (each or Started(run) for each in events):
            for watcher in lane.runs.get(run_id, ()):
                watcher(event)
            self._announce(run, event)
        if ended and run.status not in UNFINISHED:
            self._finished(lane, run, quietly=True)
        elif ended and run.status == "waiting":
            self._announce(run, Finished(run))
            if self._is_held_up(run):
                self._report(lane, run)
        lane.nudged.set()

    async def work_on(self, run: Run, emit: Emit) -> Run:
        """For the worker whose turn it is."""
        return await self._work_on(run, emit)

    def must_wait(self, run: Run) -> bool:
        return self._must_wait(run, Lane())

    def _is_held_up(self, run: Run) -> bool:
        return self.must_wait(run) or (run.waits_for_budget and not self._runs.order_for(run.id))

    async def _serve(self, key: tuple[str, str], lane: Lane) -> None:
        """The store has the last word, since reports can be lost. It is asked late, so that they can arrive first."""
        since, hinted = time.monotonic(), False
        while lane.runs:
            lane.nudged.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(lane.nudged.wait(), LOOK_SECONDS)
                continue
            with suppress(StoreError):  # The run is stored, and goes on when the store is back.
                ahead = self._runs.oldest(*key)
                await asyncio.sleep(LOOK_SECONDS / 5)
                if lane.nudged.is_set():
                    continue
                if ahead is None or ahead.id not in lane.runs or ahead.status == "waiting":
                    self._report(lane, ahead if ahead and self._is_held_up(ahead) else None)
                if (
                    ahead
                    and ahead.status != "running"
                    and not hinted
                    and time.monotonic() > since + PATIENCE_SECONDS
                ):
                    hinted = True
                    for watcher in (each for watchers in lane.runs.values() for each in watchers):
                        watcher(Progress("Waiting for a worker. `selfmod worker` starts one."))
        del self._lanes[key]


def _completing(watcher: Watcher) -> Watcher:
    """Sees that the text which was streamed ends as the answer, though a report was lost or the run moved."""
    streamed, started = "", False

    def relay(event: Event | BaseException) -> None:
        nonlocal streamed, started
        match event:
            case Started() if started:
                if streamed:
                    relay(Retrying("The run moved to another worker."))
                return
            case Started():
                started = True
            case Text(text):
                streamed += text
            case ToolCalled() | Retrying():
                streamed = ""
            case Finished(run) if run.status == "done" and not streamed.rstrip().endswith(run.answer.strip()):
                if not run.answer.startswith(streamed):
                    relay(Retrying("Part of the reply was lost on its way."))
                relay(Text(run.answer.removeprefix(streamed)))
        watcher(event)

    return relay
