"""Finds a model's files: in a folder, in Hugging Face's cache, or else by downloading them."""

import errno
from collections.abc import Callable, Sequence
from pathlib import Path

from selfmod.core.errors import Outage


def locate(
    source: str, required: Sequence[str], wanted: Sequence[str], progress: Callable[[str], None]
) -> Path:
    """Both lists hold patterns of file names. The network is used only if the files are not on this machine."""
    folder = Path(source).expanduser()
    if not folder.is_dir():
        if source.startswith(("/", ".", "~")):
            raise Outage(f"The model folder {source} does not exist. Check the path after `local:`.")
        folder = _download(source, required, wanted, progress)
    if missing := _missing(folder, required):
        raise Outage(f"{source} has no {missing}. Name a model in Hugging Face's safetensors format.")
    return folder


def _missing(folder: Path, required: Sequence[str]) -> str:
    return ", ".join(pattern for pattern in required if not any(folder.glob(pattern)))


def _download(
    repo: str, required: Sequence[str], wanted: Sequence[str], progress: Callable[[str], None]
) -> Path:
    from huggingface_hub import errors, snapshot_download

    def fetch(*, offline: bool) -> Path:
        # Repositories often hold the same weights again for other engines, in subfolders.
        return Path(
            snapshot_download(
                repo, allow_patterns=list(wanted), ignore_patterns="*/*", local_files_only=offline
            )
        )

    try:
        try:
            if not _missing(folder := fetch(offline=True), required):
                return folder
        except errors.LocalEntryNotFoundError:
            pass
        progress(f"Downloading {repo}. This happens once.")
        return fetch(offline=False)
    except errors.GatedRepoError as error:
        raise Outage(f"{repo} is gated. Accept its terms on Hugging Face, then set HF_TOKEN.") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise Outage(
            f"{repo!r} is neither a folder nor a model on Hugging Face. Check the name after `local:`."
        ) from error
    except Exception as error:  # The HTTP client's own errors pass through, and share no base with the rest.
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            advice = "The disk is full. Free some space, or set HF_HOME to a folder on another disk."
        else:
            advice = f"Check the name and the network, or use local:<folder>. ({error})"
        raise Outage(f"Could not download {repo}. {advice}") from error
