"""Keeps what a call writes from waking its own agent's file watches, which may run in another process."""

import os
import secrets
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Self

from selfmod.authority.outside import TOTAL_WAIT
from selfmod.core.messages import Json
from selfmod.gate import Kit
from selfmod.gate.watches import MAX_WATCHED_FILES, Watch, watches_of


class OwnWrites:
    """A file is claimed before it is written, and a watch leaves it alone. As the call ends, it counts as seen.

    If the process dies, its claims run out and the watch reports the files: a needless event is better than a loss.
    """

    def __init__(self, kit: Kit, user: str, may_write: bool) -> None:
        self._kit, self._user = kit, user
        self._watches = list(watches_of(kit).values()) if may_write else []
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
        await self._kit.records.writable()
        with self._kit.watched_files.write() as rows:
            for path, watches in self._claimed.items():
                for watch in watches:
                    rows.set_stamps(watch.id, watch.config.user, {path: watch.stamp(path)})
                rows.set_claim(path, self._user, self._call, until=0, now=time.time())

    async def claim(self, paths: Iterable[Json]) -> None:
        """`paths` may come from agent code, so they may be anything."""
        given = list(islice(paths, self._room)) if self._watches else []
        self._room -= len(given)
        new = {path for path in given if _is_path(path)} - self._claimed.keys()
        wanted = {path: found for path in new if (found := [w for w in self._watches if w.concerns(path)])}
        if not wanted:
            return
        await self._kit.records.writable()
        now = time.time()
        until = now + (TOTAL_WAIT + 2) * self._kit.config.sandbox.seconds
        with self._kit.watched_files.write() as rows:
            for path, watches in wanted.items():
                # What someone else has done to the file, and a watch has yet to report, is still to be reported.
                ours = rows.claimed(path, now)
                if watches := [w for w in watches if ours or rows.stamp(w.id, path) == w.stamp(path)]:
                    rows.set_claim(path, self._user, self._call, until, now)
                    self._claimed[path] = watches

    async def claim_named(self, arguments: Iterable[Json], folder: Path) -> None:
        """For code outside the sandbox, whose writes cannot be seen: claim the files that its arguments name."""
        if self._watches and _is_path(str(folder)):
            words = (word for each in arguments if _is_path(each) for word in (each, each.partition("=")[2]))
            await self.claim(os.path.realpath(folder / word) for word in words)


def _is_path(value: Json) -> bool:
    return isinstance(value, str) and len(value) < 4096 and "\0" not in value
