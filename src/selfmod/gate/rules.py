"""What a patch must obey before any of its code runs."""

from selfmod.core.cases import digest
from selfmod.core.errors import Conflict, Refusal
from selfmod.core.names import require_tool_name, tool_at, tool_path
from selfmod.core.prompts import INSTRUCTIONS, prompt_at
from selfmod.core.shapes import shape_of
from selfmod.core.toolfile import MAX_TOOLS
from selfmod.core.tree import Patch, Tree
from selfmod.core.wiring import wire_at
from selfmod.core.wording import COPY_OF
from selfmod.gate.catalog import Catalog
from selfmod.gate.kit import Kit
from selfmod.gate.lint import require_links
from selfmod.gate.programs import program_rules
from selfmod.gate.retirement import unused
from selfmod.gate.wires import wire_rules
from selfmod.programs.source import PROGRAM
from selfmod.store.history import History


def enforce(kit: Kit, patch: Patch, before: Catalog, after: Catalog) -> None:
    """Raise `Refusal` for the first rule that `patch` breaks."""
    history = kit.records.history
    _no_conflict(patch, before.tree, history)
    if patch.author == "agent":
        _agent_may(kit, patch)
    if patch.kind == "rollback":
        return  # A whole snapshot passed these rules once, and the way back must stay open.
    changed = {name for path in patch.edits if (name := tool_at(path))}
    if patch.kind == "revert":
        # Undoing may go without the configuration, so a tool that was never in the tree is taken for the owner's.
        require_links(after.sources, changed, lambda name: not history.versions(tool_path(name), 1))
        return
    for path, text in patch.edits.items():
        _no_secret(kit, f"{path}\n{text or ''}")
        if name := tool_at(path):
            _tool_rules(kit, patch, name, after)
        elif prompt_at(path):
            asked = kit.records.approvals.latest(digest(dict(patch.edits)))
            kit.entries.enforce(patch, path, paced=not (asked and asked.status == "pending"))
        elif wire_at(path):
            wire_rules(kit, patch, path, before.tree, after.tree)
        elif path == PROGRAM:
            program_rules(kit, patch)
        elif path == INSTRUCTIONS:
            _instruction_rules(kit, patch, text)
        else:
            raise Refusal(f"{path} is not a place in the tree. Tools live at tools/<name>.py.")
    limit, count = kit.config.open_mode.max_custom_tools, len(before.made)
    if patch.author == "agent" and len(after.made) > max(limit, count):
        idle = f" Long unused: {', '.join(list(names)[:5])}." if (names := unused(kit)) else ""
        raise Refusal(
            f"max_custom_tools is {limit}, and you have {count}. Remove one with remove_tool first.{idle}"
        )
    if len(after.made) > max(MAX_TOOLS, count):
        raise Refusal(f"an agent may have {MAX_TOOLS:,} tools.")
    _no_twins(changed & after.made.keys(), after)
    _no_copies(patch, changed, before, after)
    require_links(after.sources, changed)


def require_not_the_owners(kit: Kit, name: str) -> None:
    if name.lower() in map(str.lower, kit.owned.sources):
        raise Refusal(
            f"{name} is the owner's tool. You can call and import it, but not change or replace it."
        )


def _no_conflict(patch: Patch, tree: Tree, history: History) -> None:
    if tree.generation == patch.base:
        return
    if patch.kind == "rollback":
        raise Conflict("the agent changed just now. Look at its log, then roll back again.")
    for change in history.changes_to(patch.edits, after=patch.base):
        # A run knows what it did.
        if patch.run is None or change.run != patch.run or change.author != "agent":
            path = min(patch.edits.keys() & change.paths)
            raise Conflict(
                f"conflict: {path} changed in generation {change.generation}, after you read it. "
                "Look at it as it is now, then try again."
            )


def _agent_may(kit: Kit, patch: Patch) -> None:
    config = kit.config
    if not config.is_open:
        raise Refusal("this agent is in strict mode, so it cannot change itself.")
    if patch.role == "spark":
        raise Refusal("a spark cannot change the agent.")
    limit = config.open_mode.max_rebuilds
    if limit is not None and kit.records.history.rebuilds() >= limit:
        raise Refusal(f"max_rebuilds is {limit}, and you have used them all. Work with what you have.")
    if any(case.startswith("owner") for case in patch.supersedes):
        raise Refusal("the owner's checks cannot be superseded. Mend the code.")


def _no_secret(kit: Kit, text: str) -> None:
    if name := kit.secrets.found_in(text):
        raise Refusal(
            f"this holds the secret {name}. Write its handle, {kit.secrets.handle(name)}, in its place."
        )


def _instruction_rules(kit: Kit, patch: Patch, text: str | None) -> None:
    limits = kit.config.open_mode
    if patch.author == "agent" and not limits.allow_identity_change:
        raise Refusal("the owner has not set allow_identity_change, so the instructions cannot be changed.")
    if text is not None and not 0 < len(text.strip()) <= limits.max_instruction_length:
        most = limits.max_instruction_length
        raise Refusal(
            f"the instructions have {len(text.strip()):,} characters; max_instruction_length allows 1 to {most:,}."
        )


def _tool_rules(kit: Kit, patch: Patch, name: str, after: Catalog) -> None:
    if patch.author == "agent" and not kit.config.open_mode.allow_tool_creation:
        raise Refusal("the owner has not set allow_tool_creation, so tools cannot be changed.")
    require_not_the_owners(kit, name)
    if name not in after.made:
        return
    require_tool_name(name)
    _ = after.bundle(name).signature


def _no_twins(changed: set[str], after: Catalog) -> None:
    """Names that differ only in case would be one file on many disks."""
    taken = {name.lower(): name for name in after.made.keys() - changed} if changed else {}
    for name in sorted(changed):
        if (twin := taken.setdefault(name.lower(), name)) != name:
            raise Refusal(f"the name {name} is taken by {twin}. Choose another name.")


def _no_copies(patch: Patch, changed: set[str], before: Catalog, after: Catalog) -> None:
    """What the owner imports together may hold copies, so that every tree which was exported can come back."""
    if not (written := sorted(changed & after.made.keys())):
        return
    originals = {shape_of(name, text): name for name, text in after.sources.items() if name not in changed}
    for name in written:
        shape = shape_of(name, after.made[name])
        as_it_was = name in before.made and shape_of(name, before.made[name]) == shape
        if shape in originals and not as_it_was:
            raise Refusal(f"{name}{COPY_OF}{originals[shape]}. Call that tool instead.")
        if patch.author == "agent":
            originals[shape] = name
