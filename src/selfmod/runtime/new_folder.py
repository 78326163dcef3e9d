"""Writes a new folder of files for the owner, which only they can read."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp

from selfmod.core.errors import ConfigError


def require_room_for(folder: Path) -> None:
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise ConfigError(f"{folder} is not an empty folder. Name a new one.")
        nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise _unwritable(folder, error) from None


def write_folder(folder: Path, files: Mapping[str, str], folders: tuple[str, ...] = ()) -> None:
    """The files are made aside and then moved in, so a failure leaves none. `folders` are made even if empty."""
    require_room_for(folder)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        staging = Path(mkdtemp(dir=folder))
        try:
            for name in folders:
                (staging / name).mkdir(mode=0o700)
            for name, text in files.items():
                for parent in reversed(Path(name).parents):
                    (staging / parent).mkdir(mode=0o700, exist_ok=True)
                with open(
                    staging / name, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)
                ) as file:
                    file.write(text.encode())
            for each in list(staging.iterdir()):
                each.rename(folder / each.name)
        finally:
            shutil.rmtree(staging)
    except OSError as error:
        raise _unwritable(folder, error) from None


def _unwritable(folder: Path, error: OSError) -> ConfigError:
    return ConfigError(f"The files cannot be written to {folder}: {error.strerror}.")
