"""The owner's tasks, each with the answer that is expected."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property

from selfmod.core.digest import digest
from selfmod.core.errors import ConfigError
from selfmod.core.runs import MAX_TASK_CHARS
from selfmod.core.text import clip

MAX_TASKS = 20_000
MATCHES = ("exact", "numeric", "contains", "pattern", "judge")
SPLITS = TRAIN, VALIDATION, TEST = ("train", "validation", "test")

_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d*)(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,3})?", re.ASCII)
_COMMA_NUMBER = re.compile(
    r"-?(?:\d+,\d+|\d{1,3}([,. '\xa0\u202f])\d{3}(?:\1\d{3})*[.,]\d+|\d{1,3}(?:,\d{3})+)"
)


@dataclass(frozen=True)
class Task:
    """With no `match`, a number is matched as one, and all else exactly. `name` says where the task stands.

    `replies` gives the text of each URL that tools may fetch for it.
    """

    task: str
    answer: str
    match: str = ""
    tolerance: float | None = None
    split: str = ""
    name: str = ""
    replies: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.task.strip() or not self.answer.strip():
            raise ConfigError(f"the {'answer' if self.task.strip() else 'task'} is empty.")
        if max(len(self.task), len(self.answer)) > MAX_TASK_CHARS:
            raise ConfigError(f"a task or its answer may have {MAX_TASK_CHARS:,} characters.")
        for what, value, choices in (("match", self.match, MATCHES), ("split", self.split, SPLITS)):
            if value and value not in choices:
                raise ConfigError(f"the {what} is {clip(value, 50)!r}. Use one of: {', '.join(choices)}.")
        if self.match in ("", "numeric") and _COMMA_NUMBER.fullmatch(self.answer.strip()):
            raise ConfigError(
                f"the comma in the answer {self.answer.strip()} can be read in several ways. "
                "Write a number like 1234.5, or set match to exact."
            )
        if self.kind == "numeric" and self.number is None:
            raise ConfigError(f"the answer {clip(self.answer, 50)!r} is not a plain number, such as -1234.5.")
        if self.tolerance is not None and (self.kind != "numeric" or not 0 <= self.tolerance < float("inf")):
            raise ConfigError("a tolerance needs a numeric answer, and must be 0 or more.")
        if self.match == "pattern":
            try:
                re.compile(self.answer)
            except (re.error, RecursionError, OverflowError) as error:
                raise ConfigError(f"the answer is not a valid pattern: {error}.") from None

    @cached_property
    def number(self) -> Decimal | None:
        text = self.answer.strip().replace("\u2212", "-")
        return Decimal(text) if _NUMBER.fullmatch(text) else None

    @property
    def kind(self) -> str:
        return self.match or ("exact" if self.number is None else "numeric")

    @cached_property
    def key(self) -> str:
        """The same for tasks that differ only in case or spacing, which must not land in different splits."""
        return digest(" ".join(self.task.casefold().split()))[:16]


def distinct(tasks: Sequence[Task]) -> list[Task]:
    """A task that is repeated would count twice, and make a result look surer than it is."""
    if not 0 < len(tasks) <= MAX_TASKS:
        raise ConfigError(f"There are {len(tasks):,} tasks. Give 1 to {MAX_TASKS:,}.")
    first: dict[str, Task] = {}
    for task in tasks:
        twin = first.setdefault(digest(task.task.strip(), dict(task.replies)), task)
        if (twin.answer.strip(), twin.kind) != (task.answer.strip(), task.kind):
            raise ConfigError(f"{twin.name} and {task.name} have the same task, and different answers.")
    return list(first.values())
