"""What every scheduler does: it stores runs, follows their conversations, and tells those who watch."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from selfmod.core.errors import NotFound, Refusal, SelfmodError
from selfmod.core.events import Event, Finished, Progress, Started
from selfmod.core.runs import CANCELLED, Run, RunRecord
from selfmod.runtime.scheduler.runner import Runner
from selfmod.services import Services
from selfmod.store.runs import UNFINISHED, Place, Turn

Watcher: TypeAlias = Callable[[Event | BaseException], None]
"""Gets a run's events, up to `Finished`, or up to the error that keeps the run from finishing here."""

log = logging.getLogger("selfmod")


@dataclass
class Lane:
    """The runs of one conversation that this process follows, by id. Their tasks stay in the store.

    While it is `parked` on a run, it does nothing until it is `woken`.
    """

    user: str
    conversation: str
    runs: dict[str, list[Watcher]] = field(default_factory=dict)
    task: asyncio.Task[None] | None = None
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    parked: str | None = None

    def tell_all(self, event: Event | BaseException) -> None:
        for watchers in self.runs.values():
            for watcher in watchers:
                watcher(event)


class Scheduler(ABC):
    """The runs of a conversation go one at a time, in order. This process holds runs as `holder`."""

    holder: str | None = None

    def __init__(self, services: Services, runner: Runner) -> None:
        self.runner = runner
        self.observers: list[Callable[[tuple[Run, Event]], None]] = []
        self._services = services
        self._runs = services.records.runs
        self._lanes: dict[tuple[str, str], Lane] = {}

    def add(self, run: RunRecord, watcher: Watcher | None = None, bounded: bool = False) -> None:
        """Store a new run, and see that it is finished. If `bounded`, a full queue raises `Busy`."""
        if watcher:
            self.listen()  # First, so that no event comes too soon.
        if bounded:
            self._runs.offer(run, self.holder, self._services.config.max_queue)
        else:
            self._runs.add(run, self.holder)
        self.follow(run.public(), watcher)

    def accept(self, run: RunRecord, start: bool = True) -> RunRecord:
        """Store an event, unless it is stored already. Raises `Busy`."""
        if known := self._runs.offer(run, self.holder if start else None, self._services.config.max_queue):
            return known
        if start:
            self.follow(run)
        return run

    def launch(self, run: RunRecord) -> None:
        """Add a spark or its report, unless it was added before a crash."""
        if self._runs.get(run.id):
            return
        limit = self._services.config.open_mode.max_sparks
        if run.kind != "spark":
            self._runs.add(run, self.holder)
        elif not self._runs.add_spark(run, self.holder, limit):
            raise Refusal(
                f"max_sparks is {limit}, and that many are at work. Wait for a report, or do it yourself."
            )
        self.follow(run)

    def cancel(self, run_id: str) -> None:
        withdrawn = run_id not in self.runner.active and self._runs.withdraw(run_id, CANCELLED)
        run = self._runs.get(run_id)
        if run is None:
            raise NotFound(f"There is no run {run_id}.")
        for child in self._runs.family(run.root or run.id):
            if child.parent == run.id:
                self.cancel(child.id)
        if withdrawn:
            self._finished(run)
        elif run.status in UNFINISHED:
            self._runs.order(run_id, "stop")  # For whichever process holds it.
            self.follow(run)  # If a crash left it, it has calls that need a result.
            self.runner.interrupt(run_id)

    def recheck(self) -> None:
        """Wake the lanes whose runs no longer have to wait. It is one question, however many there are."""
        if parked := [lane for lane in self._lanes.values() if lane.parked]:
            held = self._runs.held(self._services.clock.now())
            for lane in parked:
                if lane.parked not in held:
                    lane.woken.set()

    async def close(self) -> None:
        """Stop at once. Unfinished runs stay in the store, for whichever process resumes them."""
        tasks = [lane.task for lane in self._lanes.values() if lane.task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        when = "will go on when it starts again" if self.holder else "goes on with the workers"
        while self._lanes:
            self._lanes.popitem()[1].tell_all(SelfmodError(f"The process was stopped. The run {when}."))

    @abstractmethod
    def follow(self, run: Run, watcher: Watcher | None = None) -> None:
        """See that a stored run is finished."""

    @abstractmethod
    def listen(self) -> None:
        """Get ready to hear of the runs that other processes work on."""

    @abstractmethod
    def adopt(self) -> None:
        """Take up the unfinished runs that no living process holds."""

    @abstractmethod
    def recover(self) -> None:
        """Take up again the runs that were left when the store failed."""

    @abstractmethod
    def may_take(self, run: Run) -> bool:
        """Whether an order given here reaches the run at once."""

    @abstractmethod
    async def drain(self, seconds: float) -> None:
        """Begin no more runs, and give those in progress time to end."""

    @abstractmethod
    async def _serve(self, lane: Lane) -> None:
        """Runs for as long as the lane has runs, and then removes it."""

    def _join(self, run: Run | Place, watcher: Watcher | None = None) -> None:
        key = (run.user, run.conversation)
        lane = self._lanes[key] = self._lanes.get(key) or Lane(*key)
        watchers = lane.runs.setdefault(run.id, [])
        if watcher and isinstance(run, Run):
            watchers.append(watcher)
            watcher(Started(run))
        lane.woken.set()
        lane.task = lane.task or asyncio.create_task(self._serve(lane), context=Context())

    def _turn(self, lane: Lane) -> Turn | None:
        return self._runs.turn(lane.user, lane.conversation, self._services.clock.now())

    async def _park(self, lane: Lane, turn: Turn) -> None:
        lane.parked, timer = turn.id, None
        if turn.held and turn.until:
            timer = asyncio.create_task(self._services.clock.sleep_until(turn.until))
            timer.add_done_callback(lambda done: None if done.cancelled() else lane.woken.set())
        try:
            await lane.woken.wait()
        finally:
            lane.parked = None
            if timer:
                timer.cancel()

    def _report(self, lane: Lane, turn: Turn | None) -> None:
        """Answer the watchers of runs that another process finished, and of those that now wait."""
        held = turn if turn and turn.held else None
        waiting = self._runs.get(held.id) if held and any(lane.runs.values()) else None
        for run_id in [key for key, watchers in lane.runs.items() if watchers or not turn]:
            watchers = lane.runs[run_id]
            if (run := self._runs.get(run_id)) is None:  # Its user was erased.
                for watcher in lane.runs.pop(run_id):
                    watcher(NotFound(f"There is no run {run_id}."))
            elif run.status not in UNFINISHED:
                self._finished(run)
            elif (
                waiting and held and held.reason == "suspended"
            ):  # They go on watching, as through a long step.
                for watcher in watchers:
                    watcher(Progress(waiting.error))
            elif waiting:
                error = waiting.error if run.id == waiting.id else f"An earlier task waits. {waiting.error}"
                shown = replace(
                    run, status="waiting", error=error, approval=waiting.approval, wait=waiting.wait
                )
                while watchers:
                    watchers.pop()(Finished(shown.public()))

    def _emit(self, run: RunRecord, event: Event) -> None:
        if lane := self._lanes.get((run.user, run.conversation)):
            for watcher in lane.runs.get(run.id, ()):
                watcher(event)
        self._announce(run, event)

    def _announce(self, run: RunRecord, event: Event) -> None:
        for observer in self.observers:
            observer((run.public(), event))

    def _finished(self, run: RunRecord) -> None:
        lane = self._lanes.get((run.user, run.conversation))
        watchers = lane.runs.pop(run.id, []) if lane else []
        self._announce(run, Finished(run.public()))
        for watcher in watchers:
            watcher(Finished(run.public()))
        if (
            self.holder
            and not (watchers or self.observers)
            and run.status != "done"
            and run.error != CANCELLED
        ):
            log.warning("Run %s of %s %s: %s", run.id, self._services.records.name, run.status, run.error)
