"""Carries a run's events from its worker to every process that watches."""

import asyncio
import logging
from contextlib import suppress
from typing import get_args

from pydantic import TypeAdapter

from selfmod.core.errors import StoreError
from selfmod.core.events import Event, Started
from selfmod.core.messages import Json
from selfmod.core.runs import Run
from selfmod.store.postgres_notify import Channel

GATHER_SECONDS = 0.05

_KINDS: dict[str, TypeAdapter[Event]] = {kind.__name__: TypeAdapter(kind) for kind in get_args(Event)}

log = logging.getLogger("selfmod")


class Reporter:
    """The worker's side, for one run. It sends under that run's fence, so one that has lost the run is silent."""

    def __init__(self, channel: Channel, agent: str, run: Run) -> None:
        self._channel, self._agent, self._run = channel, agent, run
        self._events: list[Json] = []
        self._timer: asyncio.TimerHandle | None = None

    def emit(self, event: Event) -> None:
        kind = type(event).__name__
        # A receiver reads the run from the store: its task may be megabytes long.
        self._events.append([kind, None if isinstance(event, Started) else _plain(kind, event)])
        self._timer = self._timer or asyncio.get_running_loop().call_later(GATHER_SECONDS, self.send)

    def send(self, ended: bool = False) -> None:
        if self._timer:
            self._timer.cancel()
        events, self._events, self._timer = self._events, [], None
        with suppress(StoreError):  # The run meets the same failure at its next write.
            self._channel.send([self._agent, self._run.id, events, ended])


def _plain(kind: str, event: Event) -> Json:
    return _KINDS[kind].dump_python(event, mode="json")


def read_report(message: Json) -> tuple[str, str, list[Event | None], bool]:
    """The agent, the run, its events, and whether its worker is done with it."""
    agent, run, events, ended = message
    return (
        agent,
        run,
        [None if data is None else _KINDS[kind].validate_python(data) for kind, data in events],
        ended,
    )
