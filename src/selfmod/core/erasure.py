"""What erasing a user or forgetting a memory reports."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

from selfmod.core.tree import Generation


@dataclass(frozen=True)
class Remains:
    """Deleted text that is still on a disk. `notice` says why, and what to do.

    If `pending`, selfmod will overwrite it as soon as it can. Otherwise that is up to the database's server.
    """

    notice: str
    pending: bool


@dataclass(frozen=True)
class Erasure(Generation):
    """The generation that records an erasure. `remains` is None if the text is gone from the store's files."""

    remains: Remains | None = None


@dataclass(frozen=True)
class Traces:
    """What else is stored about some versions of a file, and is erased with them.

    `record` is its name among the recorded calls and the standing of versions. `stored_values` are the names of its
    stored values, and `cases` the ids by which later generations quote it.
    """

    record: str | None = None
    stored_values: tuple[str, ...] = ()
    cases: frozenset[str] = frozenset()


class Ownership(Protocol):
    """What erasure needs to know of the files in a tree."""

    def belongs_to(self, path: str, text: str, writer: str | None) -> str | None: ...

    def traces(self, path: str, texts: Collection[str]) -> Traces: ...
