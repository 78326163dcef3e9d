"""Keeps what a call writes from waking its own agent's file watches, which may run in another process."""

import os
import re
import secrets
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from itertools import islice
from pathlib import Path
from typing import Self

from selfmod.authority.host_calls import TOTAL_WAIT
from selfmod.core.messages import Json
from selfmod.features.base import Caller
from selfmod.features.triggers import TriggersFeature
from selfmod.features.triggers.watched_paths import MAX_WATCHED_FILES, Watch

_STAMP = re.compile(r"link|[0-9]{1,20} -?[0-9]{1,30}")


class OwnWrites:
    """A file is claimed before it is written, and a watch leaves it alone until the call ends.

    What the write left then counts as seen, so any later change is reported. So is a write whose result is not known,
    or whose claim runs out: a needless event is better than a loss.
    """

    def __init__(self, caller: Caller, may_write: bool) -> None:
        self._services, self._user = caller.services, caller.user
        self._watches = _not_to_wake(caller) if may_write else []
        self._left: dict[str, str | None] = {}
        self._claimed: dict[str, list[Watch]] = {}
        self._room = MAX_WATCHED_FILES
        self._call = secrets.token_hex(8) if self._watches else ""

    @property
    def folders(self) -> tuple[str, ...]:
        return tuple(str(watch.folder) for watch in self._watches)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if not self._claimed:
            return
        await self._services.records.writable()
        with self._services.records.watched_files.write() as rows:
            for path, watches in self._claimed.items():
                for watch in watches if path in self._left else ():
                    rows.set_stamps(watch.id, watch.config.user, {path: self._left[path]})
                rows.set_claim(path, self._user, self._call, until=0, now=time.time())

    async def claim(self, paths: Iterable[Json]) -> None:
        """`paths` may come from agent code, so they may be anything."""
        given = list(islice(paths, self._room)) if self._watches else []
        self._room -= len(given)
        new = {path for path in given if _is_path(path)} - self._claimed.keys()
        wanted = {path: found for path in new if (found := [w for w in self._watches if w.concerns(path)])}
        if not wanted:
            return
        await self._services.records.writable()
        now = time.time()
        until = now + (TOTAL_WAIT + 2) * self._services.config.sandbox.seconds
        with self._services.records.watched_files.write() as rows:
            for path, watches in wanted.items():
                # What someone else has done to the file, and a watch has yet to report, is still to be reported.
                ours = rows.claimed(path, now)
                if watches := [w for w in watches if ours or rows.stamp(w.id, path) == w.stamp(path)]:
                    rows.set_claim(path, self._user, self._call, until, now)
                    self._claimed[path] = watches

    def left(self, stamps: dict[str, Json]) -> None:
        """Note what the call's writes left. `stamps` may come from agent code."""
        for path, stamp in stamps.items():
            if path in self._claimed and (stamp is None or _STAMP.fullmatch(str(stamp))):
                self._left[path] = stamp and str(stamp)

    @asynccontextmanager
    async def creating(self, arguments: Iterable[Json], folder: Path) -> AsyncIterator[None]:
        """Around code whose writes cannot be seen. A file that its arguments name is its own only if it is new."""
        new = set()
        if self._watches and _is_path(str(folder)):
            words = (word for each in arguments if _is_path(each) for word in (each, each.partition("=")[2]))
            named = {os.path.realpath(folder / word) for word in words}
            new = {path for path in named - self._claimed.keys() if not os.path.lexists(path)}
            await self.claim(new)
        try:
            yield
        finally:
            self.left({path: self._claimed[path][0].stamp(path) for path in new & self._claimed.keys()})


def _not_to_wake(caller: Caller) -> list[Watch]:
    """A watch's run wakes only the watches listed after it, so no chain of them can be a loop."""
    watches = caller.toolbox[TriggersFeature].watches()
    trigger = caller.current.run.trigger if caller.current else None
    return list(watches.values())[: list(watches).index(trigger) + 1 if trigger in watches else None]


def _is_path(value: Json) -> bool:
    return isinstance(value, str) and len(value) < 4096 and "\0" not in value
