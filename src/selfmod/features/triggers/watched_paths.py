"""Which files an agent's `file_watch` triggers are concerned with."""

import os
import stat
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from selfmod.core.config.triggers import TriggerConfig

DRAFT = ".selfmod-draft"  # What the built-in tools write before they move it into place.
MAX_WATCHED_FILES = 100_000
MAX_PATH_BYTES = 800  # Escaped, it must fit in an index of PostgreSQL's.


@dataclass(frozen=True)
class Watch:
    """`folder` is a real path. Nothing under `home`, which holds selfmod's state, is watched."""

    id: str
    config: TriggerConfig
    folder: Path
    home: Path

    def concerns(self, path: str) -> bool:
        file = Path(path)
        if not file.is_relative_to(self.folder) or file.is_relative_to(self.home):
            return False
        names = (file.name, str(file.relative_to(self.folder)))
        return (
            file.name != DRAFT
            and len(os.fsencode(path)) <= MAX_PATH_BYTES
            and any(fnmatch(name, pattern) for name in names for pattern in self.config.watch_patterns)
        )

    def stamp(self, path: str) -> str | None:
        """Changes with the file's contents. None for what is no file, or leads out of the folder.

        The inode is left out, so that a folder which is restored or mounted anew is not taken for new files.
        """
        try:
            found = os.lstat(path)
            if stat.S_ISLNK(found.st_mode) and Path(os.path.realpath(path)).is_relative_to(self.folder):
                return "link" if Path(path).is_file() else None
        except OSError:
            return None
        return f"{found.st_size} {found.st_mtime_ns}" if stat.S_ISREG(found.st_mode) else None
