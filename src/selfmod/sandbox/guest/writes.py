"""Tells the host of each file in a watched folder before a job changes it.

This is a convenience and no guard: a write that goes unannounced only wakes the watch.
"""

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import host, wire

_BATCH = 1_000
_folders: list[str] = []
_announced: set[str] = set()


def watch(folders: list[str]) -> None:
    """Announce writes within these folders, and within no others."""
    _folders[:] = (folder.rstrip("/") + "/" for folder in folders)
    _announced.clear()
    if folders:
        _install()


@functools.cache
def _install() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if _folders and event in (
        "open",
        "os.truncate",
        "os.remove",
        "os.rename",
        "shutil.rmtree",
        "sqlite3.connect",
    ):
        with suppress(OSError, TypeError, ValueError):  # a descriptor in place of a path, for one
            new = [
                p for p in _changed(event, arguments) if p.startswith(tuple(_folders)) and p not in _announced
            ]
            _announced.update(new)
            for start in range(0, len(new), _BATCH):
                host.ask_host(wire.WRITING, new[start : start + _BATCH])


def _changed(event: str, arguments: tuple[Any, ...]) -> Iterator[str]:
    if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
        return
    path = os.fsdecode(arguments[0])
    if event in ("open", "os.truncate"):
        yield os.path.realpath(path)
    elif event == "sqlite3.connect":
        database = os.path.realpath(path.removeprefix("file:").partition("?")[0])
        yield from (database + suffix for suffix in ("", "-journal", "-wal", "-shm"))
    else:
        tops = [_entry(path), *([_entry(os.fsdecode(arguments[1]))] if event == "os.rename" else [])]
        yield from tops
        for folder, _, names in os.walk(tops[0]):
            yield from (f"{top}{folder.removeprefix(tops[0])}/{name}" for name in names for top in tops)


def _entry(path: str) -> str:
    """The real path, except that a link is not followed if it is itself what changes."""
    return str(Path(os.path.realpath(Path(path).parent), Path(path).name))
