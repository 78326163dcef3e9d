"""What the owner does with tools: list, share and retire them."""

from collections.abc import Collection

from selfmod.core.errors import ConfigError, Conflict, NotFound, WrongState
from selfmod.core.text import clip, did_you_mean
from selfmod.core.tree import Generation, Patch
from selfmod.features.tools.info import ToolInfo, describe
from selfmod.features.tools.paths import tool_key, tool_path
from selfmod.features.tools.toolset import ToolSet


def list_tools(tools: ToolSet, only: Collection[str] | None, user: str | None) -> list[ToolInfo]:
    """Those that `user` can call, or with no user, everyone's."""
    infos = []
    for catalog in tools.catalogs().values() if user is None else [tools.catalog(user)]:
        names = dict.fromkeys(
            [*(catalog.own if catalog.user and user is None else catalog.sources), *catalog.shadowed]
        )
        infos += describe(tools, catalog, [name for name in names if only is None or name in only])
    return infos


def tool_keys(tools: ToolSet) -> list[str]:
    """The owner's and the shared ones by name, and then each user's as `USER/NAME`."""
    shared, *others = tools.catalogs().values()
    return [*shared.sources, *(tool_key(name, each.user) for each in others for name in each.own)]


async def share(tools: ToolSet, name: str, user: str | None, source: str | None) -> Generation:
    """Its recorded calls and its standing come along."""
    tree, records = tools.records.history.tree(), tools.records
    catalogs = tools.catalogs(tree)
    holders = [
        key for key, catalog in catalogs.items() if key and user in (None, key) and name in catalog.own
    ]
    if not holders:
        raise NotFound(
            f"{f'The user {user} has no' if user else 'No user has a'} tool of their own named {name}."
        )
    if len(holders) > 1:
        raise ConfigError(
            f"Several users have a tool named {name}: {clip(', '.join(holders), 500)}. Name one."
        )
    if name in catalogs[None].made:
        raise WrongState(f"A tool named {name} is shared already. Retire that one first.")
    bundle = catalogs[holders[0]].bundle(name)
    if source not in (None, bundle.code.sources[name]):
        raise Conflict(f"{name} has changed since you read it. Read it again.")
    if private := sorted((bundle.code.sources.keys() - {name}) & catalogs[holders[0]].own.keys()):
        raise WrongState(f"{name} imports {', '.join(private)}, which only that user has. Share that first.")
    edits = {bundle.path: None, tool_path(name): bundle.code.sources[name]}
    gate, grants = tools.toolbox.gate, tools.services.grants
    # Recorded anew, since what was granted for the user's own tool is erased with them.
    approved = grants.missing(grants.resolve(bundle.needs, gate.granted(bundle.user)), grants.owners)
    kept = None if tools.lacking(bundle) else approved
    generation = await gate.submit(Patch(edits, tree.generation, "owner", f"Share {name}"), grants=kept)
    standing = records.versions.get(bundle.key, bundle.version)
    records.versions.set(
        name, bundle.version, calls=standing.calls, failures=standing.failures, seconds=standing.seconds
    )
    for case in records.cases.of(bundle.key):
        records.cases.record(name, case)
    return generation


async def retire(tools: ToolSet, keys: Collection[str]) -> Generation:
    tree = tools.records.history.tree()
    paths = {
        tool_key(name, user): tool_path(name, user)
        for user, each in tools.catalogs(tree).items()
        for name in each.own
    }
    for key in keys:
        if key not in paths:
            raise NotFound(f"{tools.records.name} has made no tool named {key}.{did_you_mean(key, paths)}")
    if not keys:
        raise ConfigError("Name the tools to retire.")
    reason = f"Retire {clip(', '.join(sorted(keys)), 200)}"
    return await tools.toolbox.gate.submit(
        Patch({paths[key]: None for key in keys}, tree.generation, "owner", reason)
    )
