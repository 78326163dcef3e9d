"""The owner's view of what an agent has learned from its users: its entries and its memories."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from selfmod.core.erasure import Remains
from selfmod.core.errors import ConfigError
from selfmod.core.memory import Memory
from selfmod.core.names import DEFAULT_USER, require_label
from selfmod.core.prompts import PromptEntry, prompt_path
from selfmod.core.text import did_you_mean, well_formed
from selfmod.core.tree import Edits, Generation, Patch
from selfmod.gate import Kit
from selfmod.gate.entries import Room
from selfmod.runtime.prompt import system_prompt
from selfmod.toolbox import Toolbox


@dataclass(frozen=True)
class _Learned:
    _view: Callable[[], AbstractContextManager[Kit]]
    _live: Callable[[], Toolbox]


class Prompts(_Learned):
    def list(self, user: str | None = None) -> list[PromptEntry]:
        """The owner's entries, the shared ones, and those of `user`, or else of every user."""
        with self._view() as kit:
            users = kit.entries.users() if user is None else [_user(user)]
            return kit.entries.owners + [entry for each in (None, *users) for entry in kit.entries.of(each)]

    def system(self, user: str = DEFAULT_USER) -> str:
        """The system prompt that this user's requests get."""
        with self._view() as kit:
            return system_prompt(kit, _user(user))

    def room(self, user: str = DEFAULT_USER) -> Room:
        with self._view() as kit:
            return kit.entries.room(kit.entries.author_for(_user(user)))

    async def edit(self, label: str, content: str, user: str = DEFAULT_USER) -> Generation:
        entry = self._find(label, user)
        return await self._submit(
            {entry.path: well_formed(content.strip()) + "\n"}, f"Edit the entry {entry.label}"
        )

    async def remove(self, label: str, user: str = DEFAULT_USER) -> Generation:
        entry = self._find(label, user)
        return await self._submit({entry.path: None}, f"Remove the entry {entry.label}")

    async def share(self, label: str, user: str = DEFAULT_USER) -> Generation:
        """Move one user's entry to where every user gets it."""
        entry = self._find(label, user)
        if self._live().kit.entries.find(None, label):
            raise ConfigError(f"An entry named {label} is shared already.")
        edits = {entry.path: None, prompt_path(None, entry.label): f"{entry.content}\n"}
        return await self._submit(edits, f"Share the entry {entry.label}")

    def _find(self, label: str, user: str) -> PromptEntry:
        entries = self._live().kit.entries
        if entry := entries.find(_user(user), label) or (
            entries.find(None, label) if user == DEFAULT_USER else None
        ):
            return entry
        if entries.is_owners(label):
            raise ConfigError(f"{label} is your own entry. Change it under `prompts` in the configuration.")
        nearest = did_you_mean(label, (entry.label for entry in self.list(user)))
        raise ConfigError(f"The user {user} has no entry named {label}.{nearest}")

    async def _submit(self, edits: Edits, reason: str) -> Generation:
        gate = self._live().gate
        return await gate.submit(Patch(edits, gate.kit.records.history.head(), "owner", reason))


class Memories(_Learned):
    async def search(self, query: str = "", user: str = DEFAULT_USER, limit: int = 20) -> list[Memory]:
        """Best first, or with no query, newest first."""
        toolbox, limit = self._live(), max(1, min(limit, 10_000))
        if query.strip():
            return await toolbox.recollection.search(_user(user), well_formed(query), limit)
        return toolbox.kit.records.memories.newest(toolbox.recollection.shelves(_user(user)), limit)

    async def forget(self, memory_id: int, user: str = DEFAULT_USER) -> Remains | None:
        """Returns None if its text is gone from the store's files too."""
        toolbox = self._live()
        try:
            return toolbox.kit.records.memories.forget(toolbox.recollection.shelves(_user(user)), memory_id)
        except KeyError:
            raise ConfigError(f"The user {user} has no memory {memory_id}.") from None


def _user(name: str) -> str:
    return require_label("a user", name)
