"""The kinds of file that a tree holds, and who owns each file."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from selfmod.core.erasure import Traces
from selfmod.core.errors import Refusal
from selfmod.core.identity_cache import IdentityCache
from selfmod.core.needs import Needs
from selfmod.core.text import clip
from selfmod.core.tree import Edits, Patch, Tree, diff
from selfmod.gate.checks import Trial


@dataclass(frozen=True)
class Change:
    """A patch, with the tree before and after it."""

    patch: Patch
    before: Tree
    after: Tree

    def texts(self, path: str) -> list[str]:
        """The file as it was and as it would be, where it exists."""
        return [tree.files[path] for tree in (self.before, self.after) if path in tree.files]


class FileKind:
    """What a feature tells the gate about its files. The defaults are the cautious ones."""

    folders: ClassVar[Mapping[str, str]] = {}
    """Its folders, each with the ending of the files in it."""
    files: ClassVar[tuple[str, ...]] = ()
    """Its files at the top of the tree."""
    steers: ClassVar[bool] = True
    """Whether they steer later conversations. If so, a change waits for the owner after untrusted text."""
    needed_now: ClassVar[bool] = False
    """Whether a task may need them to finish. If so, a change that waits for the owner holds up its run."""

    def holds(self, path: str) -> bool:
        folder, slash, _ = path.partition("/")
        return folder in self.folders and path.endswith(self.folders[folder]) if slash else path in self.files

    def owner(self, path: str, text: str) -> str | None:
        """The user whose file it is, or None if it is everyone's. A kind that has files must say."""
        raise NotImplementedError

    def is_exported(self, path: str, text: str) -> bool:
        return self.owner(path, text) is None

    def is_open_to_all(self, path: str) -> bool:
        """Whether the owner lets every user change this shared file."""
        return False

    def shipped(self) -> Mapping[str, str]:
        """The text that is in force for a file which the tree lacks."""
        return {}

    def enforce(self, change: Change) -> None:
        """Raise `Refusal` for the first rule that a change breaks. It is asked about every change."""

    def enforce_revert(self, change: Change) -> None:
        """The same for a revert, which must work whatever the configuration is."""

    def needs(self, change: Change) -> Needs:
        """What a change asks for beyond the grants."""
        return Needs()

    def declared(self, user: str | None) -> Iterable[Needs]:
        """What the files that `user` sees make use of. An approved grant lapses when none declares it."""
        return ()

    def trials(self, change: Change) -> Sequence[Trial]:
        return ()

    def traces(self, path: str, texts: Collection[str]) -> Traces:
        return Traces()


class Layout:
    """All the kinds of one agent. A path that none of them holds is shown to nobody, and cannot be written."""

    def __init__(self, kinds: Sequence[FileKind]) -> None:
        self.kinds = kinds
        self._places = {place: kind for kind in kinds for place in (*kind.folders, *kind.files)}
        self._grouped = IdentityCache(self._group)

    def find(self, path: str) -> FileKind | None:
        kind = self._places.get(path.partition("/")[0])
        return kind if kind and kind.holds(path) else None

    def kind_of(self, path: str) -> FileKind:
        if kind := self.find(path):
            return kind
        places = ", ".join(
            f"{name}/NAME{ending}" for kind in self.kinds for name, ending in kind.folders.items()
        )
        raise Refusal(f"{clip(path, 200)} is not a place in the tree. Files live at {places}.")

    def files_of(self, kind: FileKind, tree: Tree) -> Mapping[str, str]:
        """In order of path."""
        return self._grouped(tree).get(kind, {})

    def is_visible(self, path: str, text: str, user: str | None) -> bool:
        return (kind := self.find(path)) is not None and kind.owner(path, text) in (None, user)

    def seen_by(self, tree: Tree, user: str | None) -> Tree:
        files = {path: text for path, text in tree.files.items() if self.is_visible(path, text, user)}
        return Tree(tree.generation, files)

    def is_exported(self, path: str, text: str) -> bool:
        return (kind := self.find(path)) is not None and kind.is_exported(path, text)

    def belongs_to(self, path: str, text: str, writer: str | None) -> str | None:
        """Its owner. A file of no known kind is taken for its writer's."""
        return kind.owner(path, text) if (kind := self.find(path)) else writer

    def traces(self, path: str, texts: Collection[str]) -> Traces:
        return kind.traces(path, texts) if (kind := self.find(path)) else Traces()

    def diff(self, before: Mapping[str, str | None], after: Edits) -> str:
        return diff(
            before, after, {path: text for kind in self.kinds for path, text in kind.shipped().items()}
        )

    def _group(self, tree: Tree) -> dict[FileKind | None, dict[str, str]]:
        groups: dict[FileKind | None, dict[str, str]] = {}
        for path in sorted(tree.files):
            groups.setdefault(self.find(path), {})[path] = tree.files[path]
        return groups
