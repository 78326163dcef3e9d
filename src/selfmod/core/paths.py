"""Paths: as people type them, and within the state folder."""

import os
from hashlib import sha256
from pathlib import Path


def user_path(text: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111 (pathlib's raises for an unknown user)


def history_path(home: Path, agent: str, user: str) -> Path:
    """Where the chat keeps what a user has typed. Hashed, since a user's name may be any text."""
    return home / "chat-history" / sha256(f"{agent}\0{user}".encode()).hexdigest()
