"""The layout of an exported folder: its index, and which of its files belong to the tree."""

import codecs
import hashlib
import json
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from selfmod.core.errors import ConfigError
from selfmod.gate.files import Layout

INDEX = "selfmod.json"
FORMAT = 1
_LITTER = ("__pycache__", "Thumbs.db", "desktop.ini", "README.md")
PACKAGE = "tools/__init__.py"


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def untouched(content: bytes) -> bytes:
    """Without the BOM and the line ends that an editor or git may have given it."""
    return content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def read_index(folder: Path) -> tuple[str | None, dict[str, str]]:
    """The agent that was last exported here, and the checksum of each file as that export wrote it."""
    file = folder / INDEX
    if not file.is_file():
        return None, {}
    with suppress(OSError, ValueError, RecursionError), file.open(encoding="utf-8-sig") as stream:
        match json.loads(stream.read(50_000_000)):
            case {"format": int(version)} if version > FORMAT:
                raise ConfigError(f"{folder} was exported by a newer selfmod. Upgrade selfmod to use it.")
            case {"format": int(), "agent": str(agent), "files": dict(files)}:
                return agent, files
    raise ConfigError(f"{file} is damaged. Restore it, or delete it.")


def files_in(layout: Layout, root: Path, listed: Collection[str] = ()) -> Iterator[Path]:
    """Hidden files, caches and editors' backups are passed over. Any other stray could be a file that was meant.

    A README is taken only if it is `listed`, since it may then be an entry with that label.
    """
    yield from (root / name for kind in layout.kinds for name in kind.files if os.path.lexists(root / name))
    for name, suffix in (each for kind in layout.kinds for each in kind.folders.items()):
        pending = [root / name] if os.path.lexists(root / name) else []
        while pending:
            entry = pending.pop()
            litter = entry.name in _LITTER and entry.relative_to(root).as_posix() not in listed
            if litter or entry.name.startswith(".") or entry.name.endswith("~"):
                continue
            if entry.is_dir() and entry.resolve() == entry:
                pending += sorted(entry.iterdir(), reverse=True)
            elif entry.suffix == suffix or entry.is_symlink():
                yield entry
            else:
                raise ConfigError(
                    f"{entry} does not end in {suffix}, as files in {name}/ must. Rename or move it."
                )
