"""Fires a `file_watch` trigger."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from fnmatch import fnmatch
from pathlib import Path

from selfmod.core.messages import Json
from selfmod.core.paths import user_path
from selfmod.gate import Kit
from selfmod.gate.wires import watched_folder
from selfmod.runtime.folders import changes_in
from selfmod.runtime.triggers import Trigger

MAX_FILES = 200

Fire = Callable[[Json, str | None], Awaitable[None]]
"""Stores an event with this payload. Those with the same id are stored once."""


async def watch(kit: Kit, trigger: Trigger, fire: Fire) -> None:
    config = trigger.config
    given = (kit.base / user_path(config.watch_path or "")).resolve()
    folder = watched_folder(kit, config) if trigger.author == "agent" else given
    async with aclosing(changes_in(folder, config.watch_debounce_seconds)) as batches:
        async for changes in batches:
            files = [
                {"event": event, "path": str(path)}
                for event, path in changes
                if event in config.watch_events
                and _concerns(path, folder, config.watch_patterns)
                and not path.is_relative_to(kit.home)
            ]
            for start in range(0, len(files), MAX_FILES):
                await fire({"changes": files[start : start + MAX_FILES]}, None)


def _concerns(path: Path, folder: Path, patterns: tuple[str, ...]) -> bool:
    inside = path.is_relative_to(folder) and path.resolve().is_relative_to(folder)
    return inside and any(
        fnmatch(path.name, each) or fnmatch(str(path.relative_to(folder)), each) for each in patterns
    )
