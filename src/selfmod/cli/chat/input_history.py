"""What a user has typed, kept for their next chat."""

import json
import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from prompt_toolkit import history

from selfmod.core.paths import history_path

MAX_LINES = 1000
MAX_CHARS = 20_000

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD")


class InputHistory(history.History):
    def __init__(self, home: Path, agent: str, user: str) -> None:
        super().__init__()
        self._path = history_path(home, agent, user)

    def load_history_strings(self) -> Iterator[str]:
        with suppress(OSError), self._path.open("rb") as file:
            for line in reversed(deque(file, MAX_LINES)):
                with suppress(ValueError):
                    yield str(json.loads(line))

    def store_string(self, string: str) -> None:
        """The line as typed may hold a secret, so it stays in memory. `keep` writes to the disk."""

    def keep(self, line: str) -> None:
        keys = (value for name, value in os.environ.items() if len(value) >= 8 and _SECRET_NAME.search(name))
        if len(line) > MAX_CHARS or any(key in line for key in keys):
            return
        with suppress(OSError):  # A chat without history is still a chat.
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
            with open(self._path, "a", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(json.dumps(line) + "\n")
