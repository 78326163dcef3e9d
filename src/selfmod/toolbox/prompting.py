"""The meta-tools with which an agent edits its own system prompt."""

import json
from dataclasses import asdict

from selfmod.core.errors import Refusal
from selfmod.core.prompts import INSTRUCTIONS, clean_label, prompt_path
from selfmod.core.text import did_you_mean
from selfmod.toolbox.tool import Caller, meta_tool, text

_DONE = {"add": "added", "modify": "modified", "remove": "removed"}


@meta_tool(
    "Add, modify, remove or list entries of your own system prompt. An entry holds in later conversations with this "
    "user. Use it for a lasting preference or lesson, not for a single fact or a passing failure.",
    {"action": {"type": "string", "enum": ["add", "modify", "remove", "list"]}},
    {"label": text("A short name for the entry."), "content": text("What to do from now on.")},
    permitted=lambda config: config.is_open and config.open_mode.allow_self_prompts,
    changes=True,
    also_for=("reflection",),
)
async def self_prompt(caller: Caller, action: str, label: str = "", content: str = "") -> str:
    entries = caller.kit.entries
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
    edits = {old.path if old else prompt_path(author, label): None if action == "remove" else f"{content}\n"}
    generation = await caller.submit(edits, f"{action.capitalize()} the entry {label}")
    return f"{label} is {_DONE[action]} (generation {generation.generation})."


@meta_tool(
    "Replace your instructions, for every user. The owner's entries still follow them.",
    {"new_instructions": text()},
    permitted=lambda config: config.is_open and config.open_mode.allow_identity_change,
    changes=True,
)
async def modify_instructions(caller: Caller, new_instructions: str) -> str:
    new = new_instructions.strip() + "\n"
    if caller.kit.records.history.tree().files.get(INSTRUCTIONS) == new:
        return "Those are your instructions."
    generation = await caller.submit({INSTRUCTIONS: new}, "Rewrite the instructions")
    return f"Those are your instructions from the next step on (generation {generation.generation})."
