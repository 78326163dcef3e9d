"""Turns what a scheduler reports into the streams of events that callers read."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator

from selfmod.core.events import Event, Finished, Retrying, Started, Text, ToolCalled
from selfmod.core.runs import Run
from selfmod.runtime.scheduler.base import Scheduler, Watcher


class _AnswerText:
    """Sees that one run's `Text` events end as its answer.

    A program may answer with something other than its model's last words. With workers the events are also
    `lossy`: a report can be lost, and the run can move.
    """

    def __init__(self, lossy: bool) -> None:
        self._lossy, self._started = lossy, False
        self._pieces: list[str] = []

    def around(self, event: Event) -> Iterator[Event]:
        """The events to give out for this one."""
        match event:
            case Started() if self._started:
                if self._pieces:
                    yield from self.around(Retrying("The run moved to another worker."))
                return
            case Started():
                self._started = True
            case Text(text):
                self._pieces.append(text)
            case ToolCalled() | Retrying():
                self._pieces = []
            case Finished(run) if run.status == "done":
                yield from self._rest_of(run.answer)
        yield event

    def _rest_of(self, answer: str) -> list[Event]:
        streamed = "".join(self._pieces)
        if streamed.rstrip().endswith(answer.strip()):
            return []
        if answer.startswith(streamed):
            return [Text(answer.removeprefix(streamed))]
        if self._lossy or answer.endswith(streamed):  # The second is a reader who came in mid-reply.
            return [Retrying("Part of the reply was missed."), Text(answer)]
        return [Text(f"\n\n{answer}")]


async def events_of_run(subscribe: Callable[[Watcher], None], lossy: bool) -> AsyncGenerator[Event, None]:
    queue: asyncio.Queue[Event | BaseException] = asyncio.Queue()
    subscribe(queue.put_nowait)
    text, event = _AnswerText(lossy), None
    while not isinstance(event, Finished):
        if isinstance(event := await queue.get(), BaseException):
            raise event
        for each in text.around(event):
            yield each


async def events_of_all(scheduler: Scheduler, lossy: bool) -> AsyncGenerator[tuple[Run, Event], None]:
    queue: asyncio.Queue[tuple[Run, Event]] = asyncio.Queue()
    texts: dict[str, _AnswerText] = {}
    scheduler.listen()
    scheduler.observers.append(queue.put_nowait)
    try:
        while True:
            run, event = await queue.get()
            text = texts.pop(run.id, None) or _AnswerText(lossy)
            if not isinstance(event, Finished):
                texts[run.id] = text
            for each in text.around(event):
                yield run, each
    finally:
        scheduler.observers.remove(queue.put_nowait)


async def end_of(events: AsyncGenerator[Event, None]) -> Run:
    (finished,) = [event async for event in events if isinstance(event, Finished)]
    return finished.run
