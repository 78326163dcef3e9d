"""Finds the agent's tools that nothing has used for long."""

from datetime import datetime, timedelta

from selfmod.core.names import tool_path
from selfmod.core.toolfile import read_tool, with_imports
from selfmod.gate.kit import Kit


def unused(kit: Kit, days: float | None = None) -> dict[str, datetime]:
    """When each was last called or changed, oldest first. One that a tool in use imports is in use."""
    catalog, records = kit.catalog(), kit.records
    limit = timedelta(days=kit.config.library.retire_after_days if days is None else days)
    changed, called, now = records.history.last_changed(), records.versions.last_called(), kit.clock.now()
    last = {name: max(time := changed[tool_path(name)], called.get(name, time)) for name in catalog.made}
    idle = {name for name, time in last.items() if now - time >= limit}
    for name in catalog.sources.keys() - idle if idle else ():
        if read_tool(name, catalog.sources[name]).uses:
            idle -= with_imports(name, catalog.sources).keys()
    return {name: last[name] for name in sorted(idle, key=lambda name: (last[name], name))}
