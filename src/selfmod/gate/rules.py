"""What a patch must obey before any of its code runs."""

from selfmod.core.arguments import Signature
from selfmod.core.config import ProcessConfig
from selfmod.core.errors import Conflict, Refusal
from selfmod.core.names import require_tool_name, tool_at
from selfmod.core.toolfile import read_tool, tool_sources
from selfmod.core.tree import Patch, Tree
from selfmod.gate.lint import require_links
from selfmod.store.history import History


def enforce(patch: Patch, tree: Tree, config: ProcessConfig, history: History) -> None:
    """Raise `Refusal` for the first rule that `patch` breaks."""
    _no_conflict(patch, tree, history)
    if patch.author == "agent":
        _agent_may(config, history)
    if patch.kind == "rollback":
        return  # A whole snapshot passed these rules once, and the way back must stay open.
    before, after = tool_sources(tree.files), tool_sources(tree.edited(patch.edits).files)
    for path, text in patch.edits.items():
        name = tool_at(path)
        if name is None:
            raise Refusal(f"{path} is not a place in the tree. Tools live at tools/<name>.py.")
        if text is not None:
            _valid_tool(name, after)
    limit = config.open_mode.max_custom_tools
    if patch.author == "agent" and len(after) > max(limit, len(before)):
        raise Refusal(
            f"max_custom_tools is {limit}, and you have {len(before)}. Remove one with remove_tool first."
        )
    require_links(after, changed={name for path in patch.edits if (name := tool_at(path))})


def _no_conflict(patch: Patch, tree: Tree, history: History) -> None:
    if tree.generation == patch.base:
        return
    if patch.kind == "rollback":
        raise Conflict("the agent changed just now. Look at its log, then roll back again.")
    for change in history.changes_to(patch.edits, after=patch.base):
        if patch.run is None or change.run != patch.run:  # A run knows what it did itself.
            path = min(patch.edits.keys() & change.paths)
            raise Conflict(
                f"conflict: {path} changed in generation {change.generation}, after you read it. "
                "Look at it as it is now, then try again."
            )


def _agent_may(config: ProcessConfig, history: History) -> None:
    if not config.is_open:
        raise Refusal("this agent is in strict mode, so it cannot change itself.")
    if not config.open_mode.allow_tool_creation:
        raise Refusal("the owner has not set allow_tool_creation, so tools cannot be changed.")
    limit = config.open_mode.max_rebuilds
    if limit is not None and history.rebuilds() >= limit:
        raise Refusal(f"max_rebuilds is {limit}, and you have used them all. Work with what you have.")


def _valid_tool(name: str, sources: dict[str, str]) -> None:
    require_tool_name(name)
    # Names that differ only in case would be one file on many disks.
    if twin := next((other for other in sources if other != name and other.lower() == name.lower()), None):
        raise Refusal(f"the name {name} is taken by {twin}. Choose another name.")
    Signature(read_tool(name, sources[name]).spec)
