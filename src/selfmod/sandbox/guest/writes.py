"""Tells the host of each file in a watched folder before a job changes it, and at the end, of what the change left.

This is a convenience and no guard: a write that goes unannounced only wakes the watch.
"""

import builtins
import functools
import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import host, protocol

_BATCH = 1_000
_folders: list[str] = []
_EVENTS = {"open", "os.truncate", "os.utime", "os.remove", "os.rename", "shutil.rmtree", "sqlite3.connect"}
_OPEN = "open"  # In place of a stamp, while the end of the write has not been seen.
_left: dict[str, str | None] = {}


def watch(folders: list[str]) -> None:
    """Finish with the last job. From now on, announce writes within these folders, and within no others."""
    stamps = [(path, _stamp(path) if stamp == _OPEN else stamp) for path, stamp in list(_left.items())]
    _folders[:] = (folder.rstrip("/") + "/" for folder in folders)
    _left.clear()
    with suppress(OSError):
        for start in range(0, len(stamps), _BATCH):
            host.ask_host(protocol.WRITING, dict(stamps[start : start + _BATCH]))
    if folders:
        _install()


@functools.cache
def _install() -> None:
    sys.addaudithook(_audit)
    real = io.open

    @functools.wraps(real)
    def opening(*args: Any, **kwargs: Any) -> Any:
        """No audit event tells that a file is closed."""
        file = real(*args, **kwargs)
        if _left and file.writable() and not isinstance(file.name, int):
            buffer = getattr(file, "buffer", file)
            raw = getattr(buffer, "raw", buffer)
            if (path := os.path.realpath(os.fsdecode(file.name))) in _left:
                raw.close = functools.partial(_close, raw, path)
        return file

    builtins.open = io.open = opening


def _close(raw: io.FileIO, path: str) -> None:
    del raw.close
    if _left.get(path) == _OPEN:
        _left[path] = _stamp(raw.fileno())
    raw.close()


def _stamp(file: str | int, mtime_ns: int | None = None) -> str | None:
    """As the host's `Watch.stamp` makes it."""
    try:
        found = os.fstat(file) if isinstance(file, int) else os.lstat(file)
    except OSError:
        return None
    if stat.S_ISREG(found.st_mode):
        return f"{found.st_size} {found.st_mtime_ns if mtime_ns is None else mtime_ns}"
    return "link" if stat.S_ISLNK(found.st_mode) else None


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if _folders and event in _EVENTS:
        with suppress(OSError, TypeError, ValueError):  # a descriptor in place of a path, for one
            changed = {p: stamp for p, stamp in _changed(event, arguments) if p.startswith(tuple(_folders))}
            new = [path for path in changed if path not in _left]
            _left.update(changed)
            for start in range(0, len(new), _BATCH):
                host.ask_host(protocol.WRITING, new[start : start + _BATCH])


def _changed(event: str, arguments: tuple[Any, ...]) -> Iterator[tuple[str, str | None]]:
    """Each path that is about to change, with the stamp that it will have."""
    if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
        return
    if event == "os.remove" and arguments[1] != -1:  # The name is relative to a descriptor, as in `rmtree`.
        return
    path = os.fsdecode(arguments[0])
    if event in ("open", "os.truncate"):
        yield os.path.realpath(path), _OPEN
    elif event == "os.utime":
        path = os.path.realpath(path)
        yield path, _stamp(path, arguments[2][1]) if arguments[2] else _OPEN
    elif event == "sqlite3.connect":
        database = os.path.realpath(path.removeprefix("file:").partition("?")[0])
        yield from ((database + suffix, _OPEN) for suffix in ("", "-journal", "-wal", "-shm"))
    else:
        top = _entry(path)
        target = _entry(os.fsdecode(arguments[1])) if event == "os.rename" else None
        for each in (top, *(f"{folder}/{name}" for folder, _, names in os.walk(top) for name in names)):
            yield each, None
            if target:
                yield target + each.removeprefix(top), _stamp(each)


def _entry(path: str) -> str:
    """The real path, except that a link is not followed if it is itself what changes."""
    return str(Path(os.path.realpath(Path(path).parent), Path(path).name))
