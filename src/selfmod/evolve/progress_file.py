"""What an improvement has found so far. Run again, it reads each step's result here until it reaches new ground."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from selfmod.core.errors import ConfigError, StoreError
from selfmod.core.messages import Json
from selfmod.evolve.cost_meter import Spent


class ProgressFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.found: dict[str, Json] = {}
        self.spent = Spent()
        content = path.read_bytes() if path.exists() else b""
        whole = content[: content.rfind(b"\n") + 1]  # A crash may have cut the last line short.
        try:
            for line in whole.splitlines():
                key, self.found[key], spent = json.loads(line)
                self.spent = Spent(**spent)
        except (ValueError, TypeError):
            raise StoreError(f"{path} is damaged. Start again with --restart.") from None
        with path.open("ab") as file:
            file.truncate(len(whole))

    def write(self, key: str, value: Json, spent: Spent) -> None:
        self.found[key] = value
        try:
            with self._path.open("a", encoding="ascii") as file:
                print(json.dumps([key, value, vars(spent)]), file=file)
        except OSError as error:
            raise StoreError(f"Cannot write {self._path}: {error.strerror}.") from None

    def discard(self) -> None:
        self._path.unlink()


@contextmanager
def open_progress_file(folder: Path, name: str, restart: bool) -> Iterator[ProgressFile]:
    """`folder` is one agent's. Two improvements at once would each measure a tree that the other is changing."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / "lock", blocking=False).acquire()
    except Timeout:
        raise ConfigError("Another process is improving this agent. Wait for it to end.") from None
    with lock:
        if restart:
            (folder / f"{name}.jsonl").unlink(missing_ok=True)
        yield ProgressFile(folder / f"{name}.jsonl")
