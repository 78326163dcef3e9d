"""The system prompt: the instructions, and the entries that the owner and the agent add to them."""

import json
from dataclasses import asdict
from typing import Annotated, Literal

from selfmod.core.errors import Refusal
from selfmod.core.messages import Json
from selfmod.core.model_phrases import OWN_ENTRIES
from selfmod.core.text import did_you_mean
from selfmod.features.base import Caller, Feature, Toolbox
from selfmod.features.meta_tool import meta_tool, says
from selfmod.features.prompts.entries import Entries
from selfmod.features.prompts.paths import INSTRUCTIONS, clean_label, prompt_at, prompt_path
from selfmod.gate.files import Change

_DONE = {"add": "added", "modify": "modified", "remove": "removed"}


class PromptsFeature(Feature):
    folders = {"prompts": ".md"}
    files = (INSTRUCTIONS,)

    def __init__(self, toolbox: Toolbox) -> None:
        super().__init__(toolbox)
        self.entries = Entries(self.config, self.records.history, self.services.clock)

    def holds(self, path: str) -> bool:
        return path == INSTRUCTIONS or prompt_at(path) is not None

    def owner(self, path: str, text: str) -> str | None:
        return place[0] if (place := prompt_at(path)) else None

    def is_open_to_all(self, path: str) -> bool:
        return path != INSTRUCTIONS and self.config.open_mode.share_self_prompts

    def enforce(self, change: Change) -> None:
        patch, limits = change.patch, self.config.open_mode
        for path in filter(prompt_at, patch.edits):
            asked = self.records.approvals.latest(patch.key)
            self.entries.enforce(patch, path, paced=not (asked and asked.status == "pending"))
        if INSTRUCTIONS not in patch.edits:
            return
        text = patch.edits[INSTRUCTIONS]
        if patch.author == "agent" and not limits.allow_identity_change:
            raise Refusal(
                "the owner has not set allow_identity_change, so the instructions cannot be changed."
            )
        if text is not None and not 0 < len(text.strip()) <= limits.max_instruction_length:
            most = limits.max_instruction_length
            raise Refusal(
                f"the instructions have {len(text.strip()):,} characters; max_instruction_length allows 1 to {most:,}."
            )
        if not limits.allow_identity_change and text:
            raise Refusal(
                f"{INSTRUCTIONS} would have no effect. Set allow_identity_change, or leave the file out."
            )

    def readable(self, user: str) -> dict[str, str]:
        may_edit = self.config.open_mode.allow_identity_change and self.instructions()
        return ({INSTRUCTIONS: self.instructions() + "\n"} if may_edit else {}) | super().readable(user)

    def owners_prompt(self) -> list[str]:
        return [self.instructions(), *(f"## {entry.label}\n{entry.content}" for entry in self.entries.owners)]

    def prompt(self, user: str) -> list[str]:
        # Quoted, so that no content can pass for a divider or for an entry of the owner's.
        own = [
            f"## {entry.label}\n" + "\n".join(f"> {line}" for line in entry.content.splitlines())
            for entry in self.entries.in_force(user)
        ]
        if own:
            own[0] = f"{OWN_ENTRIES}\n\n{own[0]}"
        return own

    def describe(self, caller: Caller) -> dict[str, Json]:
        entries = self.entries.owners + self.entries.in_force(caller.user)
        return {"instructions": self.instructions(), "entries": [entry.label for entry in entries]}

    def instructions(self) -> str:
        """The agent's own, while the owner permits them, and else the owner's."""
        own = self.config.open_mode.allow_identity_change and self.records.history.tree().files.get(
            INSTRUCTIONS
        )
        return (own or self.config.instructions).strip()

    @meta_tool("changes", "allow_self_prompts", also_for=("reflection",))
    async def self_prompt(
        self,
        caller: Caller,
        action: Literal["add", "modify", "remove", "list"],
        label: Annotated[str, says("A short name for the entry.")] = "",
        content: Annotated[str, says("What to do from now on.")] = "",
    ) -> str:
        """Add, modify, remove or list entries of your own system prompt. An entry holds in later conversations with
        this user. Use it for a lasting preference or lesson, not for a single fact or a passing failure.
        """
        entries = self.entries
        if action == "list":
            shown = ("label", "content", "source", "created", "modified")
            every = entries.owners + entries.in_force(caller.user)
            return json.dumps(
                [{key: asdict(e)[key] for key in shown} for e in every], ensure_ascii=False, default=str
            )
        label, content = clean_label(label), content.strip()
        entries.require_not_the_owners(label)
        if generation := caller.committed():
            return f"{label} is {_DONE[action]} (generation {generation.generation})."
        author = entries.author_for(caller.user)
        old = entries.find(caller.user, label) or entries.find(None, label)
        if old and action != "remove" and old.content == content:
            return f"{old.label} is {_DONE[action]} (unchanged)."
        if old and action == "add":
            raise Refusal(f"you have an entry named {old.label}. Modify it, or choose another label.")
        if not old and action != "add":
            labels = (entry.label for entry in entries.in_force(caller.user))
            raise Refusal(f"you have no entry named {label}.{did_you_mean(label, labels)}")
        edits = {
            old.path if old else prompt_path(author, label): None if action == "remove" else f"{content}\n"
        }
        generation = await caller.submit(edits, f"{action.capitalize()} the entry {label}")
        return f"{label} is {_DONE[action]} (generation {generation.generation})."

    @meta_tool("changes", "allow_identity_change")
    async def modify_instructions(self, caller: Caller, new_instructions: str) -> str:
        """Replace your instructions, for every user. The owner's entries still follow them."""
        new = new_instructions.strip() + "\n"
        if self.records.history.tree().files.get(INSTRUCTIONS) == new:
            return "Those are your instructions."
        generation = await caller.submit({INSTRUCTIONS: new}, "Rewrite the instructions")
        return f"Those are your instructions from the next step on (generation {generation.generation})."
