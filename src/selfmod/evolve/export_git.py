"""Writes an agent's history as a git repository: one commit for each generation that changed a shared file."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from selfmod.core.errors import ConfigError
from selfmod.core.names import DEFAULT_USER
from selfmod.features.base import Toolbox


def require_no_repository(folder: Path) -> None:
    if shutil.which("git") is None:
        raise ConfigError("Writing the history needs git, which is not on PATH.")
    if (folder / ".git").exists():
        raise ConfigError(
            f"{folder} is a repository already. Export without --git and commit, or name a new folder."
        )


def write_history(toolbox: Toolbox, folder: Path, upto: int, exported: Iterable[str]) -> int:
    """The last commit holds the `exported` files as they are in `folder`. Returns the number of commits."""
    history, commits, present = toolbox.services.records.history, [], set[str]()
    generations = history.between(1, upto)
    texts = history.edits_upto(upto)
    for change in generations:
        edits = texts.get(change.generation, {})
        shared = {
            path: text and toolbox.services.secrets.redact(text).encode()
            for path, text in edits.items()
            if (path in present if text is None else toolbox.layout.is_exported(path, text))
        }
        if shared:
            present = (present | shared.keys()) - {path for path, text in shared.items() if text is None}
            # A reason may quote a private file, or the user in whose conversation it was written.
            public = (
                len(shared) == len(edits)
                and change.user in (None, DEFAULT_USER)
                and change.generation > history.erased
            )
            reason = change.reason if public else f"Change {', '.join(shared)}"
            scores = f"\nValidation: {change.scores}" if change.scores else ""
            message = (
                f"{toolbox.services.secrets.redact(reason)}\n\nGeneration: {change.generation}{scores}\n"
            )
            commits.append(
                _commit(change.author, change.time, message, {p: t or None for p, t in shared.items()})
            )
    last = {path: (folder / path).read_bytes() for path in exported}
    time = generations[-1].time if generations else toolbox.services.clock.now()
    commits.append(_commit("host", time, f"Export generation {upto}\n", dict.fromkeys(present) | last))
    _git(folder, "init", "--quiet", "--initial-branch=main")
    _git(folder, "fast-import", "--quiet", given=b"".join(commits))
    _git(folder, "reset", "--quiet")
    return len(commits)


def _commit(author: str, time: datetime, message: str, files: dict[str, bytes | None]) -> bytes:
    def data(content: bytes) -> bytes:
        return b"data %d\n%b\n" % (len(content), content)

    parts = [
        f"commit refs/heads/main\ncommitter selfmod {author} <> {int(time.timestamp())} +0000\n".encode()
    ]
    parts.append(data("".join(c if c.isprintable() or c == "\n" else " " for c in message).encode()))
    for path, content in files.items():  # No path of a tree starts with a quote or holds a line break.
        parts.append(
            f"D {path}\n".encode()
            if content is None
            else f"M 100644 inline {path}\n".encode() + data(content)
        )
    return b"".join(parts)


def _git(folder: Path, *arguments: str, given: bytes = b"") -> None:
    # In a hook, GIT_DIR and its like would lead to another repository.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    done = subprocess.run(["git", *arguments], cwd=folder, input=given, capture_output=True, env=environment)
    if done.returncode:
        raise ConfigError(
            f"The files are written, but git failed: {done.stderr.decode(errors='replace').strip()}"
        )
