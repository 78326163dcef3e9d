"""Works through an agent's runs: one at a time in each conversation, in order, and conversations side by side."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field, replace
from functools import lru_cache
from traceback import format_exc
from typing import TypeAlias

from selfmod.core.errors import ConfigError, Refusal, SelfmodError, Stop, StoreError, Suspended, Waiting
from selfmod.core.events import Emit, Event, Finished, Progress, Started
from selfmod.core.runs import CANCELLED, PAUSED, Run
from selfmod.runtime.conversation import Conversation
from selfmod.runtime.steps import Driver
from selfmod.runtime.work import Services, Work
from selfmod.store.database import fence
from selfmod.store.runs import UNFINISHED
from selfmod.toolbox import Toolbox

POLL_SECONDS = 0.1
WAITING_SECONDS = 1
BUDGET_SECONDS = 60

Watcher: TypeAlias = Callable[[Event | BaseException], None]
"""Gets a run's events, up to `Finished`, or up to the error that keeps the run from finishing here."""

log = logging.getLogger("selfmod")


@dataclass
class Lane:
    """The runs of one conversation that this process is to finish, and the task that works on them."""

    runs: dict[str, list[Watcher]] = field(default_factory=dict)
    task: asyncio.Task[None] | None = None
    nudged: asyncio.Event = field(default_factory=asyncio.Event)
    paused: tuple[str, float] = ("", 0.0)


class Inbox:
    def __init__(self, toolbox: Toolbox, services: Services) -> None:
        self.awake = asyncio.Event()
        self.awake.set()
        self._toolbox = toolbox
        self._services = services
        self._places = asyncio.Semaphore(toolbox.kit.config.concurrency)
        self._draining = False
        self.troubled = False  # Whether it has had to leave runs that it still holds.
        self._runs = toolbox.kit.records.runs
        self.holder: str | None = self._runs.new_holder()
        self._lanes: dict[tuple[str, str], Lane] = {}
        self._active: dict[str, asyncio.Task[None]] = {}
        self._cancelled: set[str] = set()
        self.observers: list[Callable[[tuple[Run, Event]], None]] = []
        journal = toolbox.kit.records.journal
        # Keyed by the last erasure as well, so that nothing which was erased comes back from here.
        self._conversation = lru_cache(maxsize=64)(
            lambda user, name, erased: Conversation(journal, user, name)
        )

    def add(self, run: Run, watcher: Watcher | None = None) -> None:
        self._runs.add(run, self.holder)
        self.follow(run, watcher)

    def accept(self, run: Run, start: bool = True) -> Run:
        """Store an event, unless it is stored already. Raises `Busy`."""
        if known := self._runs.offer(run, self.holder if start else None, self._toolbox.kit.config.max_queue):
            return known
        if start:
            self.follow(run)
        return run

    async def drain(self, seconds: float) -> None:
        """Begin no more runs, and give those in progress time to end."""
        self._draining = True
        if self._active and self.awake.is_set():
            await asyncio.wait(self._active.values(), timeout=seconds)
            await asyncio.sleep(0)  # Their lanes record how they ended.

    def launch(self, run: Run) -> None:
        """Add a spark or its report, unless it was added before a crash."""
        if self._runs.get(run.id):
            return
        limit = self._toolbox.kit.config.open_mode.max_sparks
        if run.kind != "spark":
            self._runs.add(run, self.holder)
        elif not self._runs.add_spark(run, self.holder, limit):
            raise Refusal(
                f"max_sparks is {limit}, and that many are at work. Wait for a report, or do it yourself."
            )
        self.follow(run)

    def follow(self, run: Run, watcher: Watcher | None = None) -> None:
        """See that a stored run is finished, here unless a living process holds it."""
        key = (run.user, run.conversation)
        lane = self._lanes.setdefault(key, Lane())
        watchers = lane.runs.setdefault(run.id, [])
        if watcher:
            watchers.append(watcher)
            watcher(Started(run))
        lane.nudged.set()
        lane.task = lane.task or asyncio.create_task(self._serve(key, lane), context=Context())

    def listen(self) -> None:
        """Get ready to hear of the runs that other processes work on."""

    def may_take(self, run: Run) -> bool:
        return not self._runs.held_elsewhere(run.id, self.holder)

    def cancel(self, run_id: str) -> None:
        withdrawn = run_id not in self._active and self._runs.withdraw(run_id, CANCELLED)
        run = self._runs.get(run_id)
        if run is None:
            raise ConfigError(f"There is no run {run_id}.")
        for child in self._runs.family(run.root or run.id):
            if child.parent == run.id:
                self.cancel(child.id)
        if withdrawn:
            self._finished(self._lanes.get((run.user, run.conversation), Lane()), run)
        elif run.status in UNFINISHED:
            self._runs.order(run_id, "stop")  # For whichever process holds it.
            if self.holder or run_id in self._active:
                self._cancelled.add(run_id)
            self.follow(run)  # If a crash left it, it has calls that need a result.
            if task := self._active.get(run_id):
                task.cancel()

    async def close(self) -> None:
        """Stop at once. Unfinished runs stay in the store, for whichever process resumes them."""
        tasks = [lane.task for lane in self._lanes.values() if lane.task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for key in list(self._lanes):
            when = "will go on when it starts again" if self.holder else "goes on with the workers"
            self._abandon(key, SelfmodError(f"The process was stopped. The run {when}."))
        if self.holder:
            self._runs.release(self.holder)

    def recover(self) -> None:
        """Take up again the runs that were left when the store failed."""
        for run in self._runs.unfinished():
            if self.may_take(run):
                self.follow(run)
        self.troubled = False

    def nudge(self) -> None:
        """Something that runs wait for has happened."""
        for lane in self._lanes.values():
            lane.nudged.set()

    async def _serve(self, key: tuple[str, str], lane: Lane) -> None:
        assert self.holder
        try:
            while lane.runs:
                lane.nudged.clear()
                taken = self._runs.take_next(*key, self.holder)
                if taken and not self._must_wait(taken, lane):
                    async with self._places:
                        if self._draining:
                            return
                        # It may have been withdrawn.
                        if (run := self._runs.get(taken.id) or taken).status in UNFINISHED:
                            run = await self._work_in(lane, run, self.holder)
                    if run.status != "waiting":
                        self._finished(lane, run)
                    elif run.approval == taken.approval and run.error != PAUSED and not run.retry_at:
                        # It asks no new question, so it waits for room in its budget.
                        lane.paused = (run.id, time.monotonic() + BUDGET_SECONDS)
                    if run.status == "waiting":
                        self._announce(run, Finished(run))
                    continue
                ahead = taken or self._runs.oldest(*key)
                waiting = ahead and ahead.status == "waiting" and (taken or self._must_wait(ahead, lane))
                self._report(lane, ahead if waiting else None)
                if not lane.runs:
                    break
                with suppress(TimeoutError):
                    await asyncio.wait_for(lane.nudged.wait(), WAITING_SECONDS if waiting else POLL_SECONDS)
        except Exception as error:
            log.error("%s", error, exc_info=not isinstance(error, SelfmodError))
            self._abandon(key, error)
            self.troubled = True
        else:
            del self._lanes[key]

    def _undecided(self, run: Run) -> bool:
        return run.approval is not None and self._toolbox.kit.records.approvals.is_pending(run.approval)

    def _must_wait(self, run: Run, lane: Lane) -> bool:
        if run.status != "waiting" or run.id in self._cancelled:
            return False
        if order := self._runs.order_for(run.id):
            return order == "pause"
        if run.retry_at:
            return run.retry_at > self._toolbox.kit.clock.now()
        return self._undecided(run) or (lane.paused[0] == run.id and time.monotonic() < lane.paused[1])

    def _report(self, lane: Lane, waiting: Run | None) -> None:
        """Answer the watchers of runs that another process finished, and of those that now wait."""
        for run_id, watchers in list(lane.runs.items()):
            if waiting and not watchers:
                continue
            run = self._runs.get(run_id)
            if run is None:  # Its user was erased.
                del lane.runs[run_id]
                for watcher in watchers:
                    watcher(ConfigError(f"There is no run {run_id}."))
            elif run.status not in UNFINISHED:
                self._finished(lane, run)
            elif waiting:
                error = waiting.error if run.id == waiting.id else f"An earlier task waits. {waiting.error}"
                while watchers:
                    watchers.pop()(
                        Finished(replace(run, status="waiting", error=error, approval=waiting.approval))
                    )

    async def _work_in(self, lane: Lane, run: Run, holder: str) -> Run:
        def emit(event: Event) -> None:
            for watcher in lane.runs.get(run.id, ()):
                watcher(event)
            self._announce(run, event)

        if run.id not in lane.runs:
            for watcher in (each for watchers in lane.runs.values() for each in watchers):
                watcher(
                    Progress(f"First finishing an interrupted task of this conversation: {run.task[:200]}")
                )
        self._announce(run, Started(run))
        unfenced = fence.set((run.id, holder))
        try:
            return await self._work_on(run, emit)
        finally:
            fence.reset(unfenced)

    async def _work_on(self, run: Run, emit: Emit) -> Run:
        history = self._toolbox.kit.records.history
        history.head()
        conversation = self._conversation(run.user, run.conversation, history.erased)
        work = Work(run, conversation, self._toolbox, emit, self._services)
        task = self._active[run.id] = asyncio.create_task(Driver(work, self.awake).drive())
        if run.id in self._cancelled:
            task.cancel()
        try:
            await task
        except asyncio.CancelledError:
            if run.id in self._cancelled:
                work.finish("stopped", CANCELLED)
            if run.id not in self._cancelled or ((caller := asyncio.current_task()) and caller.cancelling()):
                raise
            return work.run
        except Waiting as waiting:
            return work.wait(waiting)
        except (StoreError, Suspended):
            raise
        except Stop as stop:
            return work.finish("stopped", str(stop))
        except SelfmodError as error:
            return work.fail(str(error))
        except Exception as error:
            log.error(
                "Run %s hit an unexpected error:\n%s", run.id, self._toolbox.kit.secrets.redact(format_exc())
            )
            return work.fail(f"{type(error).__name__}: {error}")
        finally:
            del self._active[run.id]
            self._cancelled.discard(run.id)
        return work.finish("done")

    def _announce(self, run: Run, event: Event) -> None:
        for observer in self.observers:
            observer((run, event))

    def _finished(self, lane: Lane, run: Run, quietly: bool = False) -> None:
        watchers = lane.runs.pop(run.id, [])
        self._announce(run, Finished(run))
        for watcher in watchers:
            watcher(Finished(run))
        if not (quietly or watchers or self.observers) and run.status != "done" and run.error != CANCELLED:
            log.warning("Run %s of %s %s: %s", run.id, self._toolbox.kit.records.name, run.status, run.error)

    def _abandon(self, key: tuple[str, str], error: BaseException) -> None:
        for watchers in self._lanes.pop(key).runs.values():
            for watcher in watchers:
                watcher(error)
