"""`process.prompts`: the owner's view of the entries of the system prompt."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from selfmod.core.errors import NotFound, WrongState
from selfmod.core.names import DEFAULT_USER, require_user
from selfmod.core.text import did_you_mean, well_formed
from selfmod.core.tree import Edits, Generation, Patch
from selfmod.features.base import Toolbox
from selfmod.features.prompts import PromptsFeature
from selfmod.features.prompts.entries import Room
from selfmod.features.prompts.paths import PromptEntry, prompt_path


@dataclass(frozen=True)
class Prompts:
    _view: Callable[[], AbstractContextManager[Toolbox]]
    _live: Callable[[], Toolbox]

    def list(self, user: str | None = None) -> list[PromptEntry]:
        """The owner's entries, the shared ones, and those of `user`, or else of every user."""
        with self._view() as toolbox:
            users = toolbox[PromptsFeature].entries.users() if user is None else [require_user(user)]
            return toolbox[PromptsFeature].entries.owners + [
                entry for each in (None, *users) for entry in toolbox[PromptsFeature].entries.of(each)
            ]

    def system(self, user: str = DEFAULT_USER) -> str:
        """The system prompt that this user's requests get."""
        with self._view() as toolbox:
            return toolbox.system_prompt(require_user(user))

    def room(self, user: str = DEFAULT_USER) -> Room:
        with self._view() as toolbox:
            return toolbox[PromptsFeature].entries.room(
                toolbox[PromptsFeature].entries.author_for(require_user(user))
            )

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
        if self._live()[PromptsFeature].entries.find(None, label):
            raise WrongState(f"An entry named {label} is shared already.")
        edits = {entry.path: None, prompt_path(None, entry.label): f"{entry.content}\n"}
        return await self._submit(edits, f"Share the entry {entry.label}")

    def _find(self, label: str, user: str) -> PromptEntry:
        entries = self._live()[PromptsFeature].entries
        if entry := entries.find(require_user(user), label) or (
            entries.find(None, label) if user == DEFAULT_USER else None
        ):
            return entry
        if entries.is_owners(label):
            raise WrongState(f"{label} is your own entry. Change it under `prompts` in the configuration.")
        nearest = did_you_mean(label, (entry.label for entry in self.list(user)))
        raise NotFound(f"The user {user} has no entry named {label}.{nearest}")

    async def _submit(self, edits: Edits, reason: str) -> Generation:
        toolbox = self._live()
        return await toolbox.gate.submit(
            Patch(edits, toolbox.services.records.history.head(), "owner", reason)
        )
