"""What erasing a user or forgetting a memory reports."""

from dataclasses import dataclass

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
