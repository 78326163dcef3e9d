"""The entries of an agent's system prompt as they are now, and the rules for changing them."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil

from selfmod.core.clock import Clock
from selfmod.core.config import ProcessConfig
from selfmod.core.errors import Refusal
from selfmod.core.names import label_key
from selfmod.core.tree import Patch, Tree
from selfmod.features.prompts.paths import PromptEntry, clean_label, prompt_at, prompt_folder
from selfmod.store.history import History


@dataclass(frozen=True)
class Room:
    """What the limits leave. `next_change` is set while the rate limit is reached."""

    entries: int
    max_entries: int
    changes: int
    max_changes: int
    window_minutes: int
    next_change: datetime | None


class Entries:
    """Entries, and the limits on them, belong to a user, or to None, which is everyone."""

    def __init__(self, config: ProcessConfig, history: History, clock: Clock) -> None:
        self._limits = config.open_mode
        self._history = history
        self._clock = clock
        self.owners = [PromptEntry(label, text.strip(), "human") for label, text in config.prompts.items()]
        self._owners_keys = {label_key(entry.label) for entry in self.owners}
        self._tree: Tree | None = None
        self._paths: dict[str | None, list[str]] = {}
        self._known: dict[str | None, list[PromptEntry]] = {}

    def author_for(self, user: str) -> str | None:
        """Whose entries the agent writes while it talks to `user`."""
        return None if self._limits.share_self_prompts else user

    def of(self, user: str | None) -> list[PromptEntry]:
        """The agent's entries for just that user, oldest first."""
        tree = self._index()
        if user not in self._paths:
            return []
        if user not in self._known:
            lives = self._history.lifetimes(self._paths[user], tree.generation)
            self._known[user] = [
                PromptEntry(
                    place[1],
                    tree.files[path].strip(),
                    "self",
                    user,
                    born.time,
                    last.time,
                    last.generation,
                    last.run,
                )
                for path, (born, last) in sorted(
                    lives.items(), key=lambda item: (item[1][0].generation, item[0])
                )
                if (place := prompt_at(path))
            ]
        return self._known[user]

    def users(self) -> list[str]:
        self._index()
        return sorted(user for user in self._paths if user is not None)

    def in_force(self, user: str) -> list[PromptEntry]:
        """The agent's entries that `user`'s prompt holds. One whose label the owner has since taken is left out."""
        if not self._limits.allow_self_prompts:
            return []
        shared = [entry for entry in self.of(None) if not self.find(user, entry.label)]
        return [entry for entry in shared + self.of(user) if not self.is_owners(entry.label)]

    def is_owners(self, label: str) -> bool:
        return label_key(label) in self._owners_keys

    def find(self, user: str | None, label: str) -> PromptEntry | None:
        return next((entry for entry in self.of(user) if label_key(entry.label) == label_key(label)), None)

    def room(self, user: str | None) -> Room:
        limits = self._limits
        window = timedelta(minutes=limits.self_prompt_rate_window_minutes)
        recent = self._history.changes_in(prompt_folder(user), since=self._clock.now() - window)
        times = sorted(time for path, time in recent if (place := prompt_at(path)) and place[0] == user)
        most = limits.self_prompt_rate_limit
        next_change = times[-most] + window if len(times) >= most else None
        return Room(
            len(self.of(user)),
            limits.max_self_prompts,
            len(times),
            most,
            limits.self_prompt_rate_window_minutes,
            next_change,
        )

    def require_not_the_owners(self, label: str) -> None:
        if self.is_owners(label):
            raise Refusal(f"{label} is the owner's entry. You cannot change, remove or replace it.")

    def enforce(self, patch: Patch, path: str, paced: bool) -> None:
        """The rules for the entry at `path`. One that waits for the owner is not `paced` by the rate limit again."""
        place, text = prompt_at(path), patch.edits[path]
        assert place is not None
        user, label = place
        if patch.author == "agent":
            self._agent_may(patch, user, label, paced)
        if text is None:
            return
        self.require_not_the_owners(label)
        if clean_label(label) != label or ((twin := self.find(user, label)) and twin.label != label):
            raise Refusal(f"{label!r} differs from a label in use only in its case or spacing. Use that one.")
        if not text.strip():
            raise Refusal("an entry needs content. To delete it, remove it.")
        if len(text.strip()) > (limit := self._limits.max_self_prompt_length):
            raise Refusal(
                f"the entry has {len(text.strip()):,} characters, and max_self_prompt_length is {limit:,}."
            )

    def _agent_may(self, patch: Patch, user: str | None, label: str, paced: bool) -> None:
        if not self._limits.allow_self_prompts:
            raise Refusal("the owner has not set allow_self_prompts, so entries cannot be changed.")
        self.require_not_the_owners(label)
        # What `improve` finds is for every user, and its pace is the owner's.
        measured = patch.scores is not None and user is None
        if user != self.author_for(patch.user or "") and user != patch.user and not measured:
            raise Refusal("that entry is not this user's, so only the owner can change it.")
        room, held = self.room(user), {entry.path for entry in self.of(user)}
        edits = {path: text for path, text in patch.edits.items() if prompt_at(path)}
        after = (held | edits.keys()) - {path for path, text in edits.items() if text is None}
        if len(after) > max(room.max_entries, room.entries):
            raise Refusal(
                f"max_self_prompts is {room.max_entries}, and you have {room.entries}. Modify or remove one."
            )
        if room.changes + len(edits) > room.max_changes and paced and not measured:
            rule = f"entries may change {room.max_changes} times in {room.window_minutes} minutes."
            if room.next_change is None:
                raise Refusal(f"{rule} Change fewer at once.")
            minutes = ceil((room.next_change - self._clock.now()).total_seconds() / 60)
            raise Refusal(
                f"{rule} The next change is possible in {minutes} minutes, at {room.next_change:%Y-%m-%d %H:%M:%S} UTC."
            )

    def _index(self) -> Tree:
        tree = self._history.tree()
        if tree is not self._tree:
            self._tree, self._known, paths = tree, {}, defaultdict(list)
            for path in tree.files:
                if place := prompt_at(path):
                    paths[place[0]].append(path)
            self._paths = dict(paths)
        return tree
