"""Hands the events of all agents to whoever reads them live."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress

from selfmod.core.errors import SelfmodError
from selfmod.core.events import Event, Finished, Started
from selfmod.core.runs import CANCELLED
from selfmod.runtime.process import AgentProcess
from selfmod.runtime.runtime import AgentRuntime
from selfmod.server.shapes import brief
from selfmod.server.sse import event_frame, frame
from selfmod.store import Store

POLL_SECONDS = 0.5
MAX_BACKLOG_BYTES = 4_000_000

log = logging.getLogger("selfmod")


class Reader:
    """One client's unsent frames. With `agent`, it gets no other agent's."""

    def __init__(self, agent: str | None) -> None:
        self.agent = agent
        self.backlog = 0
        self._frames: list[str] = []
        self._ended = False
        self._woken = asyncio.Event()

    def put(self, text: str) -> None:
        if self._ended:
            return
        if self.backlog > MAX_BACKLOG_BYTES:
            self._frames, self.backlog = [], 0
            self.end(frame("dropped", reason="This client fell behind. Connect again, and reload."))
        else:
            self._frames.append(text)
            self.backlog += len(text)
            self._woken.set()

    def end(self, last: str) -> None:
        self.put(last)
        self._ended = True

    async def frames(self) -> AsyncGenerator[str, None]:
        while self._frames or not self._ended:
            await self._woken.wait()
            self._woken.clear()
            frames, self._frames, self.backlog = self._frames, [], 0
            yield "".join(frames)


class Feed:
    def __init__(self, runtime: AgentRuntime, store: Store, count: Callable[[Event], None]) -> None:
        self.readers: set[Reader] = set()
        self._runtime, self._store, self._count = runtime, store, count
        self._pumps: dict[AgentProcess, asyncio.Task[None]] = {}
        self._generations: dict[str, int] = {}
        self._ended = False
        self._attach()
        self._poller = asyncio.create_task(self._poll(store.database.pulse()))

    async def read(self, agent: str | None) -> AsyncGenerator[str, None]:
        """All that happens after its first frame, `ready`."""
        if self._ended:
            return
        if not self.readers:
            self._generations = self._store.generations()
        reader = Reader(agent)
        self.readers.add(reader)
        try:
            yield frame("ready")
            async for text in reader.frames():
                yield text
        finally:
            self.readers.discard(reader)

    def agents_changed(self) -> None:
        """For a start, a restart or a suspension, which may write nothing to the store."""
        self._attach()
        self._tell(None, frame("agents"))

    def end_streams(self) -> None:
        self._ended = True
        self._poller.cancel()
        for reader in self.readers:
            reader.end(frame("stopping"))

    async def close(self) -> None:
        self.end_streams()
        for task in self._pumps.values():
            task.cancel()
        await asyncio.gather(self._poller, *self._pumps.values(), return_exceptions=True)

    def _tell(self, agent: str | None, text: str) -> None:
        for reader in self.readers:
            if agent is None or reader.agent in (None, agent):
                reader.put(text)

    def _attach(self) -> None:
        """Children come and go."""
        processes = set(self._runtime.list_processes())
        for process in self._pumps.keys() - processes:
            self._pumps.pop(process).cancel()
        for process in processes - self._pumps.keys():
            self._pumps[process] = asyncio.create_task(self._pump(process))

    async def _pump(self, process: AgentProcess) -> None:
        with suppress(SelfmodError):  # It was stopped before this began.
            async with aclosing(process.events()) as events:
                async for run, event in events:
                    self._count(event)
                    if isinstance(event, Finished) and run.status != "done" and run.error != CANCELLED:
                        log.warning("Run %s of %s %s: %s", run.id, process.name, run.status, run.error)
                    if self.readers:
                        shown = type(event)(brief(run)) if isinstance(event, Started | Finished) else event
                        self._tell(process.name, event_frame(shown, agent=process.name, run_id=run.id))

    async def _poll(self, seen: tuple[int, int]) -> None:
        """What no run announces, such as an undo or another process's work, shows only in the store."""
        stirred = False
        while True:
            await asyncio.sleep(POLL_SECONDS)
            with suppress(SelfmodError):  # The runtime reports a store that fails.
                pulse = self._store.database.pulse()
                if pulse != seen or stirred:  # Once more, since a child starts a moment after its commit.
                    self._attach()
                if pulse != seen and self.readers:
                    self._announce(elsewhere=pulse[0] != seen[0])
                stirred, seen = pulse != seen, pulse

    def _announce(self, elsewhere: bool) -> None:
        known, self._generations = self._generations, self._store.generations()
        for agent, generation in self._generations.items() - known.items():
            self._tell(agent, frame("generation", agent=agent, generation=generation))
        self._tell(None, frame("stored", elsewhere=elsewhere))
