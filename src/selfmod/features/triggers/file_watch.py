"""Fires a `file_watch` trigger, for each way in which its folder differs from what the store says it has seen."""

import asyncio
import os
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from pathlib import Path

from selfmod.core.digest import digest
from selfmod.core.errors import TooLarge
from selfmod.core.messages import Json
from selfmod.core.text import well_formed
from selfmod.features.triggers import Trigger, TriggersFeature
from selfmod.features.triggers.folder_events import Changes, changes_in
from selfmod.features.triggers.watched_paths import MAX_WATCHED_FILES, Watch
from selfmod.services import Services

MAX_FILES = 200

Fire = Callable[[Json, str | None], Awaitable[None]]
"""Stores an event with this payload. Those with the same id are stored once."""


async def watch(triggers: TriggersFeature, trigger: Trigger, fire: Fire) -> None:
    services, watches = triggers.services, triggers.watches()
    if trigger.id not in watches:  # It was rolled back a moment ago.
        return
    mine = watches[trigger.id]
    watcher = _Watcher(services, triggers.started, mine, trigger, fire)
    await services.records.writable()
    with services.records.watched_files.write() as rows:
        rows.keep_only(watches)
    await watcher.hand_over()
    await watcher.look({}, everywhere=True)
    listening = False
    async with aclosing(changes_in(mine.folder, mine.config.watch_debounce_seconds)) as batches:
        async for batch in batches:
            # The first batch shows that the kernel is listening. What came before that is in none.
            await watcher.look(batch, everywhere=not listening)
            listening = True


class _Watcher:
    def __init__(
        self, services: Services, started: float, watch: Watch, trigger: Trigger, fire: Fire
    ) -> None:
        self._services, self._watch, self._fire = services, watch, fire
        self._store, self._user = services.records.watched_files, watch.config.user
        self._name = digest(str(watch.folder), watch.config.watch_patterns, str(trigger.since))
        # With nothing stored to compare, a file is news if it came after this.
        self._since = max(started, trigger.since.timestamp() if trigger.since else 0)
        self._folders: set[str] = set()
        self._claimed: Changes = {}

    async def look(self, batch: Changes, everywhere: bool) -> None:
        """Report what has changed among the paths of `batch`, or in the whole folder."""
        if not (everywhere or batch or self._claimed):
            return
        with self._store.read() as rows:
            known = rows.baseline(self._watch.id) == self._name
        paths = {*batch}
        if everywhere or not known or any(path in self._folders or os.path.isdir(path) for path in paths):  # noqa: PTH112
            paths = await self._differences()
        added = {path for each in (batch, self._claimed) for path in each if each[path]}
        suspects, self._claimed = sorted(filter(self._watch.concerns, {*paths, *self._claimed})), {}
        for start in range(0, len(suspects), MAX_FILES):
            await self._services.records.writable()
            self._record(suspects[start : start + MAX_FILES], added)
            await self.hand_over()
            await asyncio.sleep(0)
        self._since = time.time()

    async def hand_over(self) -> None:
        with self._store.read() as rows:
            events = rows.events(self._watch.id)
        for event, payload in events.items():
            await self._fire(payload, event)
            await self._services.records.writable()
            with self._store.write() as rows:
                rows.set_event(self._watch.id, self._user, event, None)

    def _record(self, paths: list[str], added: set[str]) -> None:
        """The stamps and their event are stored together, so a crash can neither lose nor repeat it."""
        watch, changes = self._watch, []
        with self._store.write() as rows:
            for path in paths:
                if rows.claimed(path, time.time()):
                    self._claimed[path] = path in added
                elif (new := watch.stamp(path)) != (old := rows.stamp(watch.id, path)):
                    rows.set_stamps(watch.id, self._user, {path: new})
                    anew = old is None or (path in added and "created" in watch.config.watch_events)
                    event = "deleted" if new is None else "created" if anew else "modified"
                    if event in watch.config.watch_events:
                        changes.append({"event": event, "path": well_formed(path)})
            if changes:
                rows.set_event(watch.id, self._user, secrets.token_hex(12), {"changes": changes})

    async def _differences(self) -> set[str]:
        watch = self._watch
        found, recent = await asyncio.to_thread(self._scan)
        await self._services.records.writable()
        with self._store.write() as rows:
            seen = rows.stamps(watch.id)
            if rows.baseline(watch.id) != self._name:
                seen = {
                    path: stamp
                    for path, stamp in found.items()
                    if path not in recent or seen.get(path) == stamp
                }
                rows.set_baseline(watch.id, self._user, self._name, seen)
        return {path for path, _ in seen.items() ^ found.items()}

    def _scan(self) -> tuple[dict[str, str], set[str]]:
        """Each file's stamp, and which of the files are recent."""
        watch, found, recent, folders = self._watch, {}, set(), set()
        for folder, _, names in os.walk(watch.folder, onerror=self._unreadable):
            folders.add(folder)
            for path in filter(watch.concerns, (str(Path(folder, name)) for name in names)):
                if stamp := watch.stamp(path):
                    found[path] = stamp
                    with suppress(OSError):
                        if os.lstat(path).st_ctime > self._since:
                            recent.add(path)
                if len(found) > MAX_WATCHED_FILES:
                    raise TooLarge(
                        f"{watch.folder} holds more than {MAX_WATCHED_FILES:,} files that match. "
                        "Move some away, and the watch will go on from where it was."
                    )
        self._folders = folders
        return found, recent

    def _unreadable(self, error: OSError) -> None:
        """A watched folder that is gone is waited for. Its files are not taken for deleted."""
        if error.filename == str(self._watch.folder):
            raise error
