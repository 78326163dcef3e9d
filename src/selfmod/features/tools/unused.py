"""Finds the agent's tools that nothing has used for long."""

from datetime import datetime, timedelta

from selfmod.features.tools.toolset import ToolSet


def unused(tools: ToolSet, days: float | None = None) -> dict[str, datetime]:
    """When each was last called or changed, by key, oldest first. One that a tool in use imports is in use."""
    records, now = tools.records, tools.clock.now()
    limit = timedelta(days=tools.config.library.retire_after_days if days is None else days)
    changed, called = records.history.last_changed(), records.versions.last_called()
    catalogs = tools.catalogs()
    made = [catalog.bundle(name) for catalog in catalogs.values() for name in catalog.own]
    last = {each.key: max(time := changed[each.path], called.get(each.key, time)) for each in made}
    idle = {key for key, time in last.items() if now - time >= limit}
    for bundle in [
        *map(catalogs[None].bundle, tools.owned.sources),
        *(each for each in made if each.key not in idle),
    ]:
        idle -= {catalogs[bundle.user].bundle(name).key for name in bundle.code.sources}
    return {key: last[key] for key in sorted(idle, key=lambda key: (last[key], key))}
