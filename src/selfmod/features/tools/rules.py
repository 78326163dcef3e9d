"""The rules for a change to tools."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from selfmod.core.errors import Refusal
from selfmod.core.model_phrases import COPY_OF
from selfmod.core.tree import Patch
from selfmod.features.tools.catalog import Catalog
from selfmod.features.tools.duplicates import shape_of
from selfmod.features.tools.lint import require_links
from selfmod.features.tools.paths import tool_at, tool_key, tool_path
from selfmod.features.tools.source import MAX_TOOLS
from selfmod.features.tools.toolset import ToolSet
from selfmod.features.tools.unused import unused
from selfmod.gate.files import Change

BREAKS_ANOTHERS = (
    "this change breaks a tool of another user, which imports what it touches. Make a new tool instead."
)


@dataclass(frozen=True)
class Impact:
    """What a change does to one catalog. `written` are its own tools that the patch touches, and `changed` adds the
    shared ones. If it is `hidden`, the patch's author may learn nothing of its tools.
    """

    before: Catalog
    after: Catalog
    written: frozenset[str]
    changed: frozenset[str]
    hidden: bool


def impacts(tools: ToolSet, change: Change) -> Iterator[Impact]:
    patch, touched = change.patch, defaultdict[str | None, set[str]](set)
    for user, name in filter(None, map(tool_at, patch.edits)):
        touched[user].add(name)
    shared = touched.get(None, set())
    for user in dict.fromkeys([*(tools.catalogs(change.after) if shared else ()), *touched]):
        before, after = (tools.own_catalog(user, tree) for tree in (change.before, change.after))
        written = frozenset(touched.get(user, ()))
        hidden = patch.author != "owner" and user not in (None, patch.user) and not written
        yield Impact(before, after, written, written | (shared - after.own.keys()), hidden)


def enforce(tools: ToolSet, change: Change) -> None:
    by_agent, limits = change.patch.author == "agent", tools.config.open_mode
    for impact in impacts(tools, change):
        before, after = impact.before, impact.after
        for name in sorted(impact.written):
            if by_agent and not limits.allow_tool_creation:
                raise Refusal("the owner has not set allow_tool_creation, so tools cannot be changed.")
            tools.owned.require_not_the_owners(name)
            if name in after.own:
                tools.owned.require_free(name)
                _ = after.bundle(name).signature
        if by_agent and len(after.own) > max(limits.max_custom_tools, len(before.own)):
            names = _idle(tools, before)
            raise Refusal(
                f"max_custom_tools is {limits.max_custom_tools}, and you have {len(before.own)}. "
                f"Remove one with remove_tool first.{f' Long unused: {names}.' if names else ''}"
            )
        _no_twins(after.own.keys() - before.own.keys(), after)
        _no_copies(change.patch, impact.written, before, after)
        _require_links(impact, lambda name: False)
    touched = any(map(tool_at, change.patch.edits))
    if touched and len(tools.stored(change.after)) > max(MAX_TOOLS, len(tools.stored(change.before))):
        raise Refusal(f"an agent may have {MAX_TOOLS:,} tools.")


def enforce_revert(tools: ToolSet, change: Change) -> None:
    """Undoing may go without the configuration, so a tool that was never in the tree is taken for the owner's."""
    for impact in impacts(tools, change):
        _require_links(impact, partial(_was_never_stored, tools, impact.after.user))


def _was_never_stored(tools: ToolSet, user: str | None, name: str) -> bool:
    return not tools.records.history.ever_had({tool_path(name), tool_path(name, user)})


def _require_links(impact: Impact, elsewhere: Callable[[str], bool]) -> None:
    try:
        require_links(impact.after.sources, impact.changed, impact.after.own, elsewhere)
        _no_stand_ins(impact)
    except Refusal as refusal:
        raise Refusal(BREAKS_ANOTHERS) if impact.hidden else refusal from None


def _no_stand_ins(impact: Impact) -> None:
    """A worker has one module for each name, so a user's tool would stand in for the shared one of its name."""
    after = impact.after
    for name in (
        [*(impact.written & after.own.keys()), *after.dependants(impact.changed)] if after.user else ()
    ):
        for shared in sorted(after.bundle(name).code.sources.keys() - after.own.keys()):
            if both := after.bundle(shared).code.sources.keys() & after.own.keys():
                raise Refusal(
                    f"{name} imports {shared}, which needs the shared {min(both)}, and you have a tool of that "
                    "name too. Remove yours, or make it again under another name."
                )


def moved_from(change: Change, source: str) -> str | None:
    """The user whose tool this was, if the owner is sharing it."""
    gone = (path for path, text in change.patch.edits.items() if not text and change.texts(path) == [source])
    return next((place[0] for place in map(tool_at, gone) if place and change.patch.author == "owner"), None)


def _idle(tools: ToolSet, catalog: Catalog) -> str:
    keys = {tool_key(name, catalog.user): name for name in catalog.own}
    return ", ".join([keys[key] for key in unused(tools) if key in keys][:5])


def _no_twins(changed: set[str], after: Catalog) -> None:
    """Names that differ only in case would be one file on many disks."""
    taken = {name.lower(): name for name in after.made.keys() - changed} if changed else {}
    for name in sorted(changed):
        if (twin := taken.setdefault(name.lower(), name)) != name:
            raise Refusal(f"the name {name} is taken by {twin}. Choose another name.")


def _no_copies(patch: Patch, changed: frozenset[str], before: Catalog, after: Catalog) -> None:
    """What the owner imports together may hold copies, so that every tree which was exported can come back."""
    if not (written := sorted(changed & after.own.keys())):
        return
    originals = {shape_of(name, text): name for name, text in after.sources.items() if name not in changed}
    for name in written:
        shape = shape_of(name, after.made[name])
        as_it_was = name in before.made and shape_of(name, before.made[name]) == shape
        if shape in originals and not as_it_was:
            raise Refusal(f"{name}{COPY_OF}{originals[shape]}. Call that tool instead.")
        if patch.author == "agent":
            originals[shape] = name
