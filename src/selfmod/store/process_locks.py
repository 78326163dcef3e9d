"""Tells whether the process that holds a run is still alive. The kernel frees a file lock however it ends."""

import fcntl
import secrets
from contextlib import suppress
from pathlib import Path
from typing import IO

from selfmod.core.errors import StoreError


class ProcessLocks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._token = secrets.token_hex(8)
        self._lock: IO[bytes] | None = None

    def new(self) -> str:
        """A name to hold runs under, alive until this object is closed."""
        if self._lock is None:
            try:
                self._folder.mkdir(exist_ok=True)
                self._lock = (self._folder / self._token).open("wb")
            except OSError as error:
                raise StoreError(
                    f"Cannot write in {self._folder}: {error.strerror}. "
                    "Set SELFMOD_HOME to a folder that you can write."
                ) from None
            fcntl.flock(self._lock, fcntl.LOCK_EX)
        return f"{self._token}:{secrets.token_hex(4)}"

    def alive(self, holder: str | None) -> bool:
        if holder is None:
            return False
        if self._lock and holder.startswith(self._token):
            return True
        path = self._folder / holder.partition(":")[0]
        try:
            with path.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            return False
        with suppress(OSError):  # It is only tidying, and the home may be read-only.
            path.unlink()
        return False

    def close(self) -> None:
        if self._lock is not None:
            with suppress(OSError):
                (self._folder / self._token).unlink()
            self._lock.close()
            self._lock = None
