"""Removes what a built-in write leaves behind if its worker is ended midway."""

import fcntl
import os
import time
from contextlib import suppress

from selfmod.features.tools.builtin.files import DRAFT

_SECONDS = 2


def remove_drafts(folders: tuple[str, ...]) -> None:
    """Search `folders` for a short while. A draft that this misses goes with the next write beside it."""
    deadline = time.monotonic() + _SECONDS
    for top in folders:
        with suppress(OSError):
            for _, _, files, descriptor in os.fwalk(top):
                if time.monotonic() > deadline:
                    return
                while DRAFT in files and time.monotonic() < deadline and not _remove(descriptor):
                    time.sleep(0.01)


def _remove(folder: int) -> bool:
    """False while a writer has its turn there: a living one, or one that is about to end."""
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    with suppress(OSError):
        os.unlink(DRAFT, dir_fd=folder)
    fcntl.flock(folder, fcntl.LOCK_UN)
    return True
