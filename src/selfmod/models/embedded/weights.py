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

QUANTIZATION = "Q4K"
# Repositories often hold the same weights again for other engines, in subfolders.
_NEEDED = ["*.safetensors", "*.safetensors.index.json", "*config.json", "tokenizer.json", "*.jinja"]


def cache_root() -> Path:
    override = os.environ.get("SELFMOD_CACHE")
    return (Path(override).expanduser() if override else platformdirs.user_cache_path("selfmod")) / "models"


def locate(source: str, progress: Callable[[str], None]) -> Path:
    """The folder of the original weights. The network is used only if they are not on this machine."""
    folder = Path(source).expanduser()
    if not folder.is_dir():
        if source.startswith(("/", ".", "~")):
            raise ModelError(f"The model folder {source} does not exist. Check the path after `local:`.")
        folder = _download(source, progress)
    if missing := _missing(folder):
        raise ModelError(
            f"{source} has no {missing}. Name a chat model in Hugging Face's safetensors format."
        )
    return folder


def _missing(folder: Path) -> str:
    required = ("config.json", "tokenizer.json", "tokenizer_config.json", "*.safetensors")
    return ", ".join(pattern for pattern in required if not any(folder.glob(pattern)))


def _download(repo: str, progress: Callable[[str], None]) -> Path:
    from huggingface_hub import errors, snapshot_download

    def fetch(*, offline: bool) -> Path:
        return Path(
            snapshot_download(repo, allow_patterns=_NEEDED, ignore_patterns="*/*", local_files_only=offline)
        )

    try:
        try:
            if not _missing(folder := fetch(offline=True)):
                return folder
        except errors.LocalEntryNotFoundError:
            pass
        progress(f"Downloading {repo}. This happens once.")
        return fetch(offline=False)
    except errors.GatedRepoError as error:
        raise ModelError(f"{repo} is gated. Accept its terms on Hugging Face, then set HF_TOKEN.") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise ModelError(
            f"{repo!r} is neither a folder nor a model on Hugging Face. Check the name after `local:`."
        ) from error
    except Exception as error:  # The HTTP client's own errors pass through, and share no base with the rest.
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            advice = "The disk is full. Free some space, or set HF_HOME to a folder on another disk."
        else:
            advice = f"Check the name and the network, or use local:<folder>. ({error})"
        raise ModelError(f"Could not download {repo}. {advice}") from error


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
