"""Which files of a tree may leave it, and which files of a folder may enter one."""

import hashlib
import json
from pathlib import Path

from selfmod.core.errors import ConfigError
from selfmod.core.names import DEFAULT_USER
from selfmod.core.prompts import INSTRUCTIONS, prompt_at
from selfmod.core.wiring import user_of
from selfmod.programs.source import PROGRAM

INDEX = "selfmod.json"
FORMAT = 1
FILES = (PROGRAM, INSTRUCTIONS)
FOLDERS = {"tools": ".py", "prompts": ".md", "triggers": ".yaml", "servers": ".yaml", "processes": ".yaml"}
PACKAGE = "tools/__init__.py"


def is_private(path: str, text: str) -> bool:
    """Any user's entries are. So are the triggers and children of a named user, whose words they may hold."""
    return (prompt_at(path) or (None,))[0] is not None or user_of(path, text) not in (None, DEFAULT_USER)


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_index(folder: Path) -> dict[str, str]:
    """The checksum of each file, as the last export wrote it."""
    file = folder / INDEX
    if not file.is_file():
        return {}
    try:
        with file.open(encoding="utf-8-sig") as stream:
            index = json.loads(stream.read(50_000_000))
        version, files = int(index["format"]), dict(index["files"])
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        raise ConfigError(f"{file} is damaged. Restore it, or delete it.") from None
    if version > FORMAT:
        raise ConfigError(f"{folder} was exported by a newer selfmod. Upgrade selfmod to use it.")
    return files
