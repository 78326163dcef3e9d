"""The stream behind `GET /api/events`: every agent's events, fanned out to its clients."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress

from fastapi.sse import KEEPALIVE_COMMENT, ServerSentEvent, format_sse_event

from selfmod.core.errors import SelfmodError
from selfmod.core.events import Event, Finished, Started
from selfmod.core.runs import CANCELLED
from selfmod.runtime.process import AgentProcess
from selfmod.runtime.runtime import AgentRuntime
from selfmod.server.schemas import brief
from selfmod.server.sse import event_frame, frame

POLL_SECONDS = 0.5
KEEP_ALIVE_SECONDS: float = 15
MAX_BACKLOG_BYTES = 4_000_000

log = logging.getLogger("selfmod")


class Reader:
    """One client's unsent frames. With `agent`, it gets no other agent's.

    They leave in one write. FastAPI's streams write frame by frame, which a busy server would outrun.
    """

    def __init__(self, agent: str | None) -> None:
        self.agent = agent
        self.backlog = 0
        self._frames: list[bytes] = []
        self._ended = False
        self._woken = asyncio.Event()

    def put(self, event: ServerSentEvent) -> None:
        if self._ended:
            return
        if self.backlog > MAX_BACKLOG_BYTES:
            self._frames, self.backlog = [], 0
            self.end(frame("dropped", reason="This client fell behind. Connect again, and reload."))
        else:
            self._frames.append(format_sse_event(event=event.event, data_str=event.raw_data))
            self.backlog += len(self._frames[-1])
            self._woken.set()

    def end(self, last: ServerSentEvent) -> None:
        self.put(last)
        self._ended = True

    async def frames(self) -> AsyncGenerator[bytes, None]:
        while self._frames or not self._ended:
            with suppress(TimeoutError):
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    await self._woken.wait()
            self._woken.clear()
            frames, self._frames, self.backlog = self._frames, [], 0
            yield b"".join(frames) or KEEPALIVE_COMMENT


class LiveEvents:
    def __init__(self, runtime: AgentRuntime, count: Callable[[Event], None]) -> None:
        self.readers: set[Reader] = set()
        self._runtime, self._count = runtime, count
        self._pumps: dict[AgentProcess, asyncio.Task[None]] = {}
        self._generations: dict[str, int] = {}
        self._ended = False
        self._attach()
        self._poller = asyncio.create_task(self._poll(runtime.records.pulse()))

    async def read(self, agent: str | None) -> AsyncGenerator[bytes, None]:
        """All that happens after its first frame, `ready`."""
        if self._ended:
            return
        if not self.readers:
            with suppress(SelfmodError):  # At worst, a generation is announced again.
                self._generations = self._runtime.records.generations()
        reader = Reader(agent)
        reader.put(frame("ready"))
        self.readers.add(reader)
        try:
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

    def _tell(self, agent: str | None, event: ServerSentEvent) -> None:
        for reader in self.readers:
            if agent is None or reader.agent in (None, agent):
                reader.put(event)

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
                pulse = self._runtime.records.pulse()
                if pulse != seen or stirred:  # Once more, since a child starts a moment after its commit.
                    self._attach()
                if pulse != seen and self.readers:
                    self._announce(elsewhere=pulse[0] != seen[0])
                stirred, seen = pulse != seen, pulse

    def _announce(self, elsewhere: bool) -> None:
        known, self._generations = self._generations, self._runtime.records.generations()
        for agent, generation in self._generations.items() - known.items():
            self._tell(agent, frame("generation", agent=agent, generation=generation))
        self._tell(None, frame("stored", elsewhere=elsewhere))
