"""From a model's id or folder to quantized weights in the cache."""

import errno
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

from selfmod.core.errors import ModelError
from selfmod.models import download

QUANTIZATION = "Q4K"
_REQUIRED = ("config.json", "tokenizer.json", "tokenizer_config.json", "*.safetensors")
_NEEDED = ["*.safetensors", "*.safetensors.index.json", "*config.json", "tokenizer.json", "*.jinja"]


def cache_root() -> Path:
    override = os.environ.get("SELFMOD_CACHE")
    return (Path(override).expanduser() if override else platformdirs.user_cache_path("selfmod")) / "models"


def locate(source: str, progress: Callable[[str], None]) -> Path:
    """The folder of the original weights."""
    return download.locate(source, _REQUIRED, _NEEDED, progress)


def fingerprint(folder: Path) -> str:
    """Changes whenever a file of the model does. Hashing gigabytes would slow every start."""
    files = sorted({file for pattern in _NEEDED for file in folder.glob(pattern)})
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return _digest(repr((QUANTIZATION, stamps)))


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def quantized(folder: Path, quantize: Callable[[Path], None], progress: Callable[[str], None]) -> Path:
    """The cached copy of `folder`. If there is none, `quantize` fills a folder that then becomes it."""
    shelf = cache_root() / _digest(str(folder.resolve()))
    target = shelf / fingerprint(folder)
    if target.is_dir():
        return target
    progress("Quantizing the model. This happens once and takes about a minute.")
    try:
        shelf.mkdir(parents=True, exist_ok=True)
        with FileLock(shelf.with_suffix(".lock")):
            if not target.is_dir():
                _build(folder, target, quantize)
    except OSError as error:
        raise ModelError(
            f"Could not write the quantized model to {shelf}: {error.strerror or error}. "
            "Free some space, or set SELFMOD_CACHE to another folder."
        ) from error
    return target


def _build(folder: Path, target: Path, quantize: Callable[[Path], None]) -> None:
    # Whatever is here is from older weights or an interrupted start.
    for stale in target.parent.iterdir():
        shutil.rmtree(stale)
    # Four-bit weights take under a third of the room of 16-bit ones. Better to say so before the wait.
    needed = sum(file.stat().st_size for file in folder.glob("*.safetensors")) // 3
    if shutil.disk_usage(target.parent).free < needed:
        raise OSError(errno.ENOSPC, f"the disk has less than {needed // 2**20} MB free")
    partial = target.with_suffix(".partial")
    partial.mkdir()
    try:
        quantize(partial)
        for file in partial.iterdir():
            with file.open("rb") as written:
                os.fsync(written.fileno())
        partial.rename(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
