"""The agent's tree, the patches that change it and the generations that record them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from difflib import unified_diff
from typing import Literal, TypeAlias

from selfmod.core.digest import digest
from selfmod.core.runs import RunKind

Author: TypeAlias = Literal["agent", "owner", "host"]
Kind: TypeAlias = Literal["change", "revert", "rollback", "erase"]
Edits: TypeAlias = Mapping[str, str | None]
"""The new text of each path; None removes the file."""


@dataclass(frozen=True)
class Tree:
    """The agent's files at one generation."""

    generation: int = 0
    files: Mapping[str, str] = field(default_factory=dict)

    def edited(self, edits: Edits, generation: int | None = None) -> "Tree":
        files = dict(self.files)
        for path, text in edits.items():
            if text is None:
                files.pop(path, None)
            else:
                files[path] = text
        return Tree(self.generation if generation is None else generation, files)

    def edits_to(self, other: "Tree") -> dict[str, str | None]:
        paths = sorted(self.files.keys() | other.files.keys())
        return {
            path: other.files.get(path) for path in paths if self.files.get(path) != other.files.get(path)
        }


@dataclass(frozen=True)
class Scores:
    """How many of the `total` validation tasks in the file `tasks` were right, before and after a change."""

    before: int
    after: int
    total: int
    tasks: str
    model: str

    def __str__(self) -> str:
        return f"{self.before} → {self.after} of {self.total}"


@dataclass(frozen=True)
class Patch:
    """A proposed change. `base` is the generation that its author read; `call` the tool call that made it.

    `supersedes` names the earlier cases that it may fail. `sources` are the untrusted texts that its author had read.
    It has `scores` if `improve` measured it.
    """

    edits: Edits
    base: int
    author: Author
    reason: str
    kind: Kind = "change"
    user: str | None = None
    run: str | None = None
    call: str | None = None
    supersedes: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    role: RunKind = "task"
    scores: Scores | None = None

    @property
    def key(self) -> str:
        """The same for all patches that make the same edits."""
        return digest(dict(self.edits))


@dataclass(frozen=True)
class Check:
    """One thing that the gate tried on a file."""

    path: str
    name: str
    passed: bool
    detail: str = ""


@dataclass(frozen=True)
class Generation:
    """`superseded` describes the cases that it was let off. `granted` is what the owner's `approval` of it granted."""

    generation: int
    author: Author
    kind: Kind
    reason: str
    time: datetime
    paths: tuple[str, ...]
    checks: tuple[Check, ...] = ()
    user: str | None = None
    run: str | None = None
    superseded: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    approval: str | None = None
    granted: dict[str, list[str]] | None = None
    scores: Scores | None = None


def diff(before: Mapping[str, str | None], after: Edits, shipped: Mapping[str, str] | None = None) -> str:
    """The unified diff of the paths in `after`, for `git apply`. A missing file counts as its `shipped` text."""
    lines: list[str] = []
    for path, new in sorted(after.items()):
        old = before.get(path)
        if shipped and path in shipped:
            old, new = old or shipped[path], new or shipped[path]
        names = ("/dev/null" if old is None else f"a/{path}", "/dev/null" if new is None else f"b/{path}")
        lines += unified_diff(_lines(old), _lines(new), *names)
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def _lines(text: str | None) -> list[str]:
    # Not splitlines: it also splits at form feeds and U+2028, which diff tools keep inside a line.
    *whole, last = (text or "").split("\n")
    return [f"{line}\n" for line in whole] + ([last] if last else [])
